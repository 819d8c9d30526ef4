CREATE TABLE "baton"."backup_holds" (
	"id" text PRIMARY KEY NOT NULL,
	"until_ms" double precision NOT NULL
);
--> statement-breakpoint
CREATE TABLE "baton"."collections" (
	"session_id" text PRIMARY KEY NOT NULL,
	"due_at_ms" double precision NOT NULL,
	"version" integer NOT NULL
);
--> statement-breakpoint
CREATE TABLE "baton"."grants" (
	"session_id" text NOT NULL,
	"pack_id" text NOT NULL,
	"chunks" "varbit" NOT NULL,
	"attached" "varbit" NOT NULL,
	"used_at_ms" double precision NOT NULL,
	CONSTRAINT "grants_session_id_pack_id_pk" PRIMARY KEY("session_id","pack_id")
);
--> statement-breakpoint
CREATE TABLE "baton"."loose_files" (
	"file" text PRIMARY KEY NOT NULL,
	"place" text NOT NULL,
	"remove_at_ms" double precision NOT NULL
);
--> statement-breakpoint
CREATE TABLE "baton"."pack_files" (
	"file" text PRIMARY KEY NOT NULL,
	"bytes" "bytea" NOT NULL
);
--> statement-breakpoint
CREATE TABLE "baton"."packs" (
	"id" text PRIMARY KEY NOT NULL,
	"owner" text NOT NULL,
	"place" text NOT NULL,
	"file" text NOT NULL,
	"size" integer NOT NULL,
	"index" "bytea" NOT NULL,
	"inline" boolean NOT NULL,
	"problem" text,
	"created_at_ms" double precision NOT NULL,
	"sweep_at_ms" double precision
);
--> statement-breakpoint
CREATE TABLE "baton"."trees" (
	"session_id" text NOT NULL,
	"name" text NOT NULL,
	"number" bigserial NOT NULL,
	"root" text,
	"turn" double precision NOT NULL,
	"seq" integer NOT NULL,
	"at_ms" double precision NOT NULL,
	CONSTRAINT "trees_session_id_name_number_pk" PRIMARY KEY("session_id","name","number")
);
--> statement-breakpoint
DROP INDEX "baton"."sessions_collectable";--> statement-breakpoint
CREATE INDEX "collections_due" ON "baton"."collections" USING btree ("due_at_ms");--> statement-breakpoint
CREATE INDEX "grants_of_pack" ON "baton"."grants" USING btree ("pack_id");--> statement-breakpoint
CREATE INDEX "packs_listed" ON "baton"."packs" USING btree ("owner","created_at_ms") WHERE not "baton"."packs"."inline";--> statement-breakpoint
CREATE INDEX "packs_sweepable" ON "baton"."packs" USING btree ("sweep_at_ms") WHERE "baton"."packs"."sweep_at_ms" is not null;--> statement-breakpoint
ALTER TABLE "baton"."sessions" DROP COLUMN "collect_at_ms";--> statement-breakpoint
-- Packs are compressed already, and only an uncompressed value can be read in parts.
ALTER TABLE "baton"."pack_files" ALTER COLUMN "bytes" SET STORAGE EXTERNAL;--> statement-breakpoint
ALTER TABLE "baton"."packs" ALTER COLUMN "index" SET STORAGE EXTERNAL;
