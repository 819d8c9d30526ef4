CREATE TABLE "baton"."secrets" (
	"owner" text NOT NULL,
	"name" text NOT NULL,
	"value" text NOT NULL,
	"shared" boolean NOT NULL,
	"unmasked" boolean NOT NULL,
	"updated_at_ms" double precision NOT NULL,
	CONSTRAINT "secrets_owner_name_pk" PRIMARY KEY("owner","name")
);
--> statement-breakpoint
ALTER TABLE "baton"."packs" ADD COLUMN "key_id" text;--> statement-breakpoint
CREATE UNIQUE INDEX "secrets_shared" ON "baton"."secrets" USING btree ("name") WHERE "baton"."secrets"."shared";