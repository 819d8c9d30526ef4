-- The default, pglz, is most of the cost of storing a file. Old rows stay as they are. PGlite has no lz4.
DO $$ BEGIN
	ALTER TABLE "log" ALTER "records" SET COMPRESSION lz4;
	ALTER TABLE "blobs" ALTER "bytes" SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN NULL;
END $$;
