CREATE TABLE "channel_chats" (
	"channel_id" text NOT NULL,
	"id" text NOT NULL,
	"chat" "bytea" NOT NULL,
	CONSTRAINT "channel_chats_channel_id_id_pk" PRIMARY KEY("channel_id","id")
);
--> statement-breakpoint
CREATE TABLE "channel_codes" (
	"channel_id" text NOT NULL,
	"hash" text NOT NULL,
	"expires_at_ms" double precision NOT NULL,
	"guessers" text[] DEFAULT '{}' NOT NULL,
	CONSTRAINT "channel_codes_channel_id_hash_pk" PRIMARY KEY("channel_id","hash")
);
--> statement-breakpoint
CREATE TABLE "channel_inbox" (
	"channel_id" text NOT NULL,
	"id" text NOT NULL,
	"position" bigserial NOT NULL,
	"chat_id" text NOT NULL,
	"message" "bytea",
	"at_ms" double precision NOT NULL,
	CONSTRAINT "channel_inbox_channel_id_id_pk" PRIMARY KEY("channel_id","id")
);
--> statement-breakpoint
CREATE TABLE "channel_outbox" (
	"channel_id" text NOT NULL,
	"position" integer NOT NULL,
	"chat_id" text NOT NULL,
	"message" "bytea" NOT NULL,
	CONSTRAINT "channel_outbox_channel_id_position_pk" PRIMARY KEY("channel_id","position")
);
--> statement-breakpoint
CREATE TABLE "channels" (
	"id" text PRIMARY KEY NOT NULL,
	"name" text NOT NULL,
	"platform" text NOT NULL,
	"account" text NOT NULL,
	"token" text NOT NULL,
	"api_url" text NOT NULL,
	"session" "bytea" NOT NULL,
	"cursor" text DEFAULT '' NOT NULL,
	"noticed_at_ms" double precision NOT NULL,
	"epoch" integer DEFAULT 0 NOT NULL,
	"runner" text DEFAULT '' NOT NULL,
	"runner_token_id" text DEFAULT '' NOT NULL,
	"leased_until_ms" double precision DEFAULT 0 NOT NULL,
	"failing" boolean DEFAULT false NOT NULL,
	"last_error" text DEFAULT '' NOT NULL,
	"last_error_at_ms" double precision DEFAULT 0 NOT NULL,
	CONSTRAINT "channels_name_unique" UNIQUE("name"),
	CONSTRAINT "channels_account" UNIQUE("platform","account")
);
--> statement-breakpoint
ALTER TABLE "channel_chats" ADD CONSTRAINT "channel_chats_channel_id_channels_id_fk" FOREIGN KEY ("channel_id") REFERENCES "public"."channels"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "channel_codes" ADD CONSTRAINT "channel_codes_channel_id_channels_id_fk" FOREIGN KEY ("channel_id") REFERENCES "public"."channels"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "channel_inbox" ADD CONSTRAINT "channel_inbox_channel_id_channels_id_fk" FOREIGN KEY ("channel_id") REFERENCES "public"."channels"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "channel_outbox" ADD CONSTRAINT "channel_outbox_channel_id_channels_id_fk" FOREIGN KEY ("channel_id") REFERENCES "public"."channels"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
CREATE INDEX "channel_inbox_age" ON "channel_inbox" USING btree ("channel_id","at_ms");