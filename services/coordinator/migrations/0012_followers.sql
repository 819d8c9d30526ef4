CREATE TABLE "baton"."search_cursors" (
	"session_id" text PRIMARY KEY NOT NULL,
	"through" integer NOT NULL,
	"rewinds" integer NOT NULL,
	"title" text NOT NULL,
	"at_ms" double precision NOT NULL
);
--> statement-breakpoint
CREATE TABLE "baton"."search_words" (
	"session_id" text NOT NULL,
	"part" integer NOT NULL,
	"words" "tsvector" NOT NULL,
	"places" text NOT NULL,
	CONSTRAINT "search_words_session_id_part_pk" PRIMARY KEY("session_id","part")
);
--> statement-breakpoint
CREATE TABLE "baton"."traced_turns" (
	"session_id" text NOT NULL,
	"after" integer NOT NULL,
	"sent" integer NOT NULL,
	"agent" text NOT NULL,
	"model" text NOT NULL,
	"claimed_until_ms" double precision NOT NULL,
	CONSTRAINT "traced_turns_session_id_after_pk" PRIMARY KEY("session_id","after")
);
--> statement-breakpoint
ALTER TABLE "baton"."sessions" ADD COLUMN "unindexed" boolean DEFAULT true NOT NULL;--> statement-breakpoint
CREATE INDEX "search_words_words" ON "baton"."search_words" USING gin ("words") WITH (gin_pending_list_limit=256);--> statement-breakpoint
CREATE INDEX "traced_turns_due" ON "baton"."traced_turns" USING btree ("claimed_until_ms");--> statement-breakpoint
CREATE INDEX "sessions_unindexed" ON "baton"."sessions" USING btree ("updated_at_ms") WHERE "baton"."sessions"."parent_id" is null and "baton"."sessions"."unindexed";