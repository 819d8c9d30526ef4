-- The `bash(…)` rules that approvals added in 0.1.0 reach outside the workspace. They become `bash_in_workspace(…)`.
-- A rule that would then pass the limit of 500 characters has no wildcard, and stays.

-- Only an approval adds a rule for every session.
UPDATE "baton"."rules" SET "rule" = 'bash_in_workspace' || substr("rule", 5)
WHERE "rule" LIKE 'bash(%' AND length("rule") <= 487;

-- A session's rule came from an approval if the log of the session, or of a subagent of it, holds the suggestion.
-- `detail` is edited as text, because Postgres can't parse JSON that holds an escaped NUL.
DO $$
DECLARE
  approved record;
BEGIN
  FOR approved IN
    SELECT DISTINCT "session"."id", "found"."parts"[1] AS "quoted"
    FROM "baton"."sessions" "session",
      regexp_matches("session"."detail", '[[,]("bash\((?:[^"\\]|\\[^u])*\)")', 'g') "found"("parts")
    WHERE length("found"."parts"[1]) <= 489 AND EXISTS (
      SELECT FROM "baton"."log"
      WHERE "log"."session_id" = ANY (coalesce("session"."parent_id", "session"."id") || ARRAY(
          SELECT "id" FROM "baton"."sessions" WHERE "parent_id" = coalesce("session"."parent_id", "session"."id")))
        AND position(convert_to("found"."parts"[1]::json #>> '{}', 'UTF8') IN "log"."records") > 0)
  LOOP
    UPDATE "baton"."sessions"
    SET "detail" = replace(
      replace("detail", '[' || approved."quoted", '["bash_in_workspace' || substr(approved."quoted", 6)),
      ',' || approved."quoted", ',"bash_in_workspace' || substr(approved."quoted", 6))
    WHERE "id" = approved."id";
  END LOOP;
END $$;
