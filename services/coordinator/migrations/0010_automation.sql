CREATE TABLE "baton"."automations" (
	"id" text PRIMARY KEY NOT NULL,
	"owner" text NOT NULL,
	"role" text NOT NULL,
	"kind" text NOT NULL,
	"name" text NOT NULL,
	"run" "bytea" NOT NULL,
	"cron" text DEFAULT '' NOT NULL,
	"time_zone" text DEFAULT '' NOT NULL,
	"next_at_ms" double precision,
	"secret" text DEFAULT '' NOT NULL,
	"events" text[] DEFAULT '{}' NOT NULL,
	"max_per_hour" integer DEFAULT 0 NOT NULL,
	CONSTRAINT "automations_name" UNIQUE("owner","kind","name")
);
--> statement-breakpoint
CREATE TABLE "baton"."firings" (
	"id" text PRIMARY KEY NOT NULL,
	"automation_id" text NOT NULL,
	"at_ms" double precision NOT NULL,
	"state" text NOT NULL,
	"session_id" text NOT NULL,
	"problem" text DEFAULT '' NOT NULL,
	"skipped" integer DEFAULT 0 NOT NULL,
	"event" text DEFAULT '' NOT NULL,
	"body" "bytea"
);
--> statement-breakpoint
CREATE TABLE "baton"."notifications" (
	"id" text PRIMARY KEY NOT NULL,
	"notifier_id" text NOT NULL,
	"session_id" text NOT NULL,
	"alert" text NOT NULL,
	"due_at_ms" double precision NOT NULL,
	"tries" integer DEFAULT 0 NOT NULL
);
--> statement-breakpoint
CREATE TABLE "baton"."notifiers" (
	"id" text PRIMARY KEY NOT NULL,
	"owner" text NOT NULL,
	"role" text NOT NULL,
	"url" text NOT NULL,
	"secret" text NOT NULL,
	"tried_at_ms" double precision DEFAULT 0 NOT NULL,
	"problem" text DEFAULT '' NOT NULL
);
--> statement-breakpoint
ALTER TABLE "baton"."automations" ADD CONSTRAINT "automations_owner_users_id_fk" FOREIGN KEY ("owner") REFERENCES "baton"."users"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "baton"."firings" ADD CONSTRAINT "firings_automation_id_automations_id_fk" FOREIGN KEY ("automation_id") REFERENCES "baton"."automations"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "baton"."notifications" ADD CONSTRAINT "notifications_notifier_id_notifiers_id_fk" FOREIGN KEY ("notifier_id") REFERENCES "baton"."notifiers"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "baton"."notifiers" ADD CONSTRAINT "notifiers_owner_users_id_fk" FOREIGN KEY ("owner") REFERENCES "baton"."users"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
CREATE INDEX "automations_due" ON "baton"."automations" USING btree ("next_at_ms") WHERE "baton"."automations"."next_at_ms" is not null;--> statement-breakpoint
CREATE INDEX "firings_by_time" ON "baton"."firings" USING btree ("automation_id","at_ms");--> statement-breakpoint
CREATE INDEX "firings_pending" ON "baton"."firings" USING btree ("at_ms") WHERE "baton"."firings"."state" = 'pending';--> statement-breakpoint
CREATE INDEX "notifications_due" ON "baton"."notifications" USING btree ("notifier_id","due_at_ms");--> statement-breakpoint
CREATE INDEX "notifications_by_session" ON "baton"."notifications" USING btree ("session_id");--> statement-breakpoint
CREATE INDEX "notifiers_by_owner" ON "baton"."notifiers" USING btree ("owner");