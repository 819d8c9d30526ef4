ALTER TABLE "nodes" ADD COLUMN "drain_by_ms" double precision DEFAULT 0 NOT NULL;--> statement-breakpoint
ALTER TABLE "nodes" ADD COLUMN "revoked_until_ms" double precision;