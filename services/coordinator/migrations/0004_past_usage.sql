CREATE TABLE "baton"."past_usage" (
	"at_ms" double precision NOT NULL,
	"node" text NOT NULL,
	"model" text NOT NULL,
	"input_tokens" double precision NOT NULL,
	"output_tokens" double precision NOT NULL,
	"cache_read_tokens" double precision NOT NULL,
	"cache_write_tokens" double precision NOT NULL,
	"cost_usd" double precision
);
