CREATE TABLE "blobs" (
	"session_id" text NOT NULL,
	"hash" text NOT NULL,
	"bytes" "bytea" NOT NULL,
	"attached" boolean DEFAULT false NOT NULL,
	"unused" boolean DEFAULT false NOT NULL,
	CONSTRAINT "blobs_session_id_hash_pk" PRIMARY KEY("session_id","hash")
);
--> statement-breakpoint
CREATE TABLE "coordinators" (
	"url" text PRIMARY KEY NOT NULL,
	"seen_at_ms" double precision NOT NULL
);
--> statement-breakpoint
CREATE TABLE "credentials" (
	"id" text PRIMARY KEY NOT NULL,
	"kind" text NOT NULL,
	"hash" text NOT NULL,
	"name" text DEFAULT '' NOT NULL,
	"role" text NOT NULL,
	"token_id" text,
	"uses_left" integer,
	"expires_at_ms" double precision,
	"created_at_ms" double precision NOT NULL,
	CONSTRAINT "credentials_hash_unique" UNIQUE("hash"),
	CONSTRAINT "credentials_uses" CHECK ("credentials"."uses_left" >= 0)
);
--> statement-breakpoint
CREATE TABLE "deleted_sessions" (
	"id" text PRIMARY KEY NOT NULL
);
--> statement-breakpoint
CREATE TABLE "files" (
	"session_id" text NOT NULL,
	"tree" text NOT NULL,
	"path" text NOT NULL,
	"kind" text NOT NULL,
	"mode" integer NOT NULL,
	"size" double precision NOT NULL,
	"chunks" text[] NOT NULL,
	"target" text NOT NULL,
	CONSTRAINT "files_session_id_tree_path_pk" PRIMARY KEY("session_id","tree","path")
);
--> statement-breakpoint
CREATE TABLE "identity" (
	"only" boolean PRIMARY KEY DEFAULT true NOT NULL,
	"secrets" json NOT NULL
);
--> statement-breakpoint
CREATE TABLE "inbox" (
	"session_id" text NOT NULL,
	"id" text NOT NULL,
	"item" "bytea" NOT NULL,
	CONSTRAINT "inbox_session_id_id_pk" PRIMARY KEY("session_id","id")
);
--> statement-breakpoint
CREATE TABLE "log" (
	"session_id" text NOT NULL,
	"last_seq" integer NOT NULL,
	"records" "bytea" NOT NULL,
	"at_ms" double precision NOT NULL,
	"node" text NOT NULL,
	"model" text,
	"input_tokens" double precision NOT NULL,
	"output_tokens" double precision NOT NULL,
	"cache_read_tokens" double precision NOT NULL,
	"cache_write_tokens" double precision NOT NULL,
	"cost_usd" double precision,
	CONSTRAINT "log_session_id_last_seq_pk" PRIMARY KEY("session_id","last_seq")
);
--> statement-breakpoint
CREATE TABLE "nodes" (
	"id" text PRIMARY KEY NOT NULL,
	"name" text NOT NULL,
	"hash" text NOT NULL,
	"nats_public_key" text NOT NULL,
	"profile" json NOT NULL,
	"boot" double precision DEFAULT 0 NOT NULL,
	"standing" text NOT NULL,
	"draining" boolean DEFAULT false NOT NULL,
	"leaving" boolean DEFAULT false NOT NULL,
	"seen_at_ms" double precision DEFAULT 0 NOT NULL,
	CONSTRAINT "nodes_hash_unique" UNIQUE("hash"),
	CONSTRAINT "nodes_natsPublicKey_unique" UNIQUE("nats_public_key")
);
--> statement-breakpoint
CREATE TABLE "purges" (
	"node_id" text NOT NULL,
	"session_id" text NOT NULL,
	CONSTRAINT "purges_node_id_session_id_pk" PRIMARY KEY("node_id","session_id")
);
--> statement-breakpoint
CREATE TABLE "receipts" (
	"session_id" text NOT NULL,
	"key" text NOT NULL,
	"receipt" "bytea" NOT NULL,
	CONSTRAINT "receipts_session_id_key_pk" PRIMARY KEY("session_id","key")
);
--> statement-breakpoint
CREATE TABLE "rules" (
	"rule" text PRIMARY KEY NOT NULL
);
--> statement-breakpoint
CREATE TABLE "sessions" (
	"id" text PRIMARY KEY NOT NULL,
	"parent_id" text,
	"search_title" text NOT NULL,
	"folder" text NOT NULL,
	"pinned" boolean NOT NULL,
	"origin" text NOT NULL,
	"state" text NOT NULL,
	"node" text NOT NULL,
	"holder" text,
	"holds_slot" boolean NOT NULL,
	"epoch" integer NOT NULL,
	"head" integer NOT NULL,
	"recoveries" integer NOT NULL,
	"version" integer NOT NULL,
	"control_version" integer NOT NULL,
	"line" text,
	"waiting_since_ms" double precision NOT NULL,
	"input_tokens" double precision NOT NULL,
	"output_tokens" double precision NOT NULL,
	"cache_read_tokens" double precision NOT NULL,
	"cache_write_tokens" double precision NOT NULL,
	"cost_usd" double precision,
	"updated_at_ms" double precision NOT NULL,
	"collect_at_ms" double precision,
	"detail" text NOT NULL,
	CONSTRAINT "sessions_state" CHECK ("sessions"."state" in ('idle', 'waiting', 'running', 'needs_input')),
	CONSTRAINT "sessions_idle_unheld" CHECK ("sessions"."state" <> 'idle' or "sessions"."holder" is null)
);
--> statement-breakpoint
CREATE UNIQUE INDEX "nodes_name" ON "nodes" USING btree ("name") WHERE "nodes"."standing" <> 'removed';--> statement-breakpoint
CREATE INDEX "sessions_listed" ON "sessions" USING btree ("pinned","updated_at_ms","id","search_title","folder","origin") WHERE "sessions"."parent_id" is null;--> statement-breakpoint
CREATE INDEX "sessions_held" ON "sessions" USING btree ("holder") WHERE "sessions"."holder" is not null;--> statement-breakpoint
CREATE INDEX "sessions_waiting" ON "sessions" USING btree ("line","waiting_since_ms") WHERE "sessions"."line" is not null;--> statement-breakpoint
CREATE INDEX "sessions_children" ON "sessions" USING btree ("parent_id") WHERE "sessions"."parent_id" is not null;--> statement-breakpoint
CREATE INDEX "sessions_collectable" ON "sessions" USING btree ("collect_at_ms") WHERE "sessions"."collect_at_ms" is not null;