ALTER TABLE "baton"."nodes" ADD COLUMN "revision" integer DEFAULT floor(random() * 2147483647) NOT NULL;--> statement-breakpoint
ALTER TABLE "baton"."sessions" ADD COLUMN "checkpoint_turn" integer;