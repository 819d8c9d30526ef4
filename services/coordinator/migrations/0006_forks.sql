CREATE TABLE "baton"."unfinished_forks" (
	"id" text PRIMARY KEY NOT NULL,
	"started_at_ms" double precision NOT NULL
);
