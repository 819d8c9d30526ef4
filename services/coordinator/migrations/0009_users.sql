CREATE TABLE "baton"."audit" (
	"number" bigserial PRIMARY KEY NOT NULL,
	"at_ms" double precision NOT NULL,
	"user_id" text NOT NULL,
	"action" text NOT NULL,
	"target" text NOT NULL,
	"detail" text NOT NULL
);
--> statement-breakpoint
CREATE TABLE "baton"."users" (
	"id" text PRIMARY KEY NOT NULL,
	"role" text NOT NULL,
	"leaving" boolean DEFAULT false NOT NULL,
	"created_at_ms" double precision NOT NULL
);
--> statement-breakpoint
DROP INDEX "baton"."sessions_listed";--> statement-breakpoint
ALTER TABLE "baton"."rules" DROP CONSTRAINT "rules_pkey";--> statement-breakpoint
ALTER TABLE "baton"."channel_chats" ADD COLUMN "user_id" text DEFAULT 'admin' NOT NULL;--> statement-breakpoint
ALTER TABLE "baton"."channel_chats" ADD COLUMN "role" text DEFAULT 'operator' NOT NULL;--> statement-breakpoint
ALTER TABLE "baton"."channel_codes" ADD COLUMN "user_id" text DEFAULT 'admin' NOT NULL;--> statement-breakpoint
ALTER TABLE "baton"."channel_codes" ADD COLUMN "role" text DEFAULT 'operator' NOT NULL;--> statement-breakpoint
ALTER TABLE "baton"."channels" ADD COLUMN "owner" text DEFAULT 'admin' NOT NULL;--> statement-breakpoint
ALTER TABLE "baton"."credentials" ADD COLUMN "user_id" text DEFAULT 'admin' NOT NULL;--> statement-breakpoint
ALTER TABLE "baton"."nodes" ADD COLUMN "owner" text DEFAULT 'admin' NOT NULL;--> statement-breakpoint
ALTER TABLE "baton"."nodes" ADD COLUMN "owner_role" text DEFAULT 'operator' NOT NULL;--> statement-breakpoint
ALTER TABLE "baton"."past_usage" ADD COLUMN "owner" text DEFAULT 'admin' NOT NULL;--> statement-breakpoint
ALTER TABLE "baton"."rules" ADD COLUMN "user_id" text DEFAULT 'admin' NOT NULL;--> statement-breakpoint
ALTER TABLE "baton"."rules" ADD COLUMN "project" text DEFAULT '' NOT NULL;--> statement-breakpoint
ALTER TABLE "baton"."sessions" ADD COLUMN "owner" text DEFAULT 'admin' NOT NULL;--> statement-breakpoint
ALTER TABLE "baton"."sessions" ADD COLUMN "shared_with" text[];--> statement-breakpoint
CREATE INDEX "audit_by_user" ON "baton"."audit" USING btree ("user_id","number");--> statement-breakpoint
CREATE INDEX "rules_of_user" ON "baton"."rules" USING btree ("user_id");--> statement-breakpoint
CREATE INDEX "sessions_shared" ON "baton"."sessions" USING btree ("id") WHERE "baton"."sessions"."shared_with" is not null;--> statement-breakpoint
CREATE INDEX "sessions_listed" ON "baton"."sessions" USING btree ("pinned","updated_at_ms","id","search_title","folder","origin","owner") WHERE "baton"."sessions"."parent_id" is null;
