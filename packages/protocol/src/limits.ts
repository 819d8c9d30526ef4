const KiB = 1024;
const MiB = 1024 * KiB;

/** Every bound in Baton. Sizes count bytes of UTF-8, never characters, unless the name says otherwise. */
export const limits = {
  /** Several times what the largest context windows hold. */
  maxPromptBytes: 8 * MiB,
  /** One call's request or one message of a stream: a full queue, or the largest prompt as escaped JSON. */
  maxMessageBytes: 64 * MiB,
  /** NATS carries 1 MiB a message by default, headers included. */
  maxNatsPayloadBytes: 900 * KiB,
  /** A page of a log or a tree. Stays under the 4 MiB that gRPC clients accept by default. */
  pageBytes: 1 * MiB,
  /** Files are cut into blobs of this size, so no party holds a whole large file. */
  blobBytes: 1 * MiB,
  /** Blob content in one upload or download. */
  blobBatchBytes: 8 * MiB,
  /** Blobs in one upload or download. */
  blobBatchCount: 4096,
  /** Blob content that rides in an append instead of an upload of its own. */
  inlineBlobBytes: 128 * KiB,
  maxAttachmentBytes: 50 * MiB,
  maxAttachments: 20,

  /** Files, links and directories in a checkpoint. The list of a first one must fit in `maxMessageBytes`. */
  maxWorkspaceFiles: 250_000,
  /** Content of a checkpoint. All of it is stored in Postgres, and fetched before a session can go on elsewhere. */
  maxWorkspaceBytes: 4096 * MiB,
  /** How long work on files holds the event loop before it lets heartbeats and streams run. */
  fileWorkSliceMs: 8,
  /** Reads of a file that keeps changing, before a checkpoint gives up. */
  maxFileReads: 4,
  /** Paths named to the user and the model as staying behind. */
  maxLeftBehindPaths: 50,
  /** A larger file is neither merged by line nor shown as a patch: all its versions would be in memory. */
  maxTextFileBytes: 4 * MiB,
  /** Lines added and removed on one side of a merge. Comparing costs the square of it. */
  maxMergeEditLines: 4000,
  /** Time spent on one file's patch, after which the file is listed without one. */
  maxPatchMs: 1000,

  maxQueueItems: 1000,
  /** The whole inbox is read at each change of its session. */
  maxInboxBytes: 24 * MiB,
  /** What a session's state shows of each waiting prompt. */
  queuePreviewChars: 10_000,
  maxTitleChars: 200,
  /** Keys, names, labels, rules and folders. */
  maxNameChars: 500,
  maxRules: 500,
  maxListPage: 1000,
  /** A watcher this far behind is cut off, and resumes by `seq`. */
  maxWatcherBacklogBytes: 4 * MiB,
  /** Protobuf decoders refuse 100 nested messages, and each level of JSON takes three. */
  maxToolInputDepth: 24,
  /** Recoveries in a row without a finished call, after which the turn fails. */
  maxRecoveries: 3,
} as const;
