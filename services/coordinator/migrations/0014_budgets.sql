CREATE TABLE "baton"."spending" (
	"day_start_ms" double precision NOT NULL,
	"owner" text NOT NULL,
	"provider" text NOT NULL,
	"logged_usd" double precision NOT NULL,
	"relayed_usd" double precision NOT NULL,
	CONSTRAINT "spending_day_start_ms_owner_provider_pk" PRIMARY KEY("day_start_ms","owner","provider")
);
--> statement-breakpoint
ALTER TABLE "baton"."sessions" ADD COLUMN "wanted_nodes" text;