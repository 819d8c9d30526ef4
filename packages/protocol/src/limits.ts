const KiB = 1024;
const MiB = 1024 * KiB;

/** Every bound in Baton. Sizes count bytes of UTF-8, never characters, unless the name says otherwise. */
export const limits = {
  /** Several times what the largest context windows hold. */
  maxPromptBytes: 8 * MiB,
  /** One call's request or one message of a stream: a full queue, or the largest prompt as escaped JSON. */
  maxMessageBytes: 64 * MiB,
  /** The request of a call that carries neither messages nor files. */
  maxSmallRequestBytes: 4 * MiB,
  /** Names and values in a request. Two bytes on the wire can take a hundred in memory, so size alone is no bound. */
  maxRequestParts: 200_000,
  /** The same for the records of one append. */
  maxRecordParts: 1_000_000,
  /** The same for a tree as protobuf, and for a node's snapshots: 16 for each of `maxWorkspaceFiles`. */
  maxTreeRequestParts: 4_000_000,
  /** A whole snapshot, from a node. */
  maxLinkBytes: 256 * MiB,
  /** Any other call of a node: the longest reply in three-byte characters, or a full inbox. Files travel apart. */
  maxAppendBytes: 32 * MiB,
  /** Storing a call takes several times its size in memory, so those over this size are served one at a time. */
  largeCallBytes: 4 * MiB,
  /** NATS carries 1 MiB a message by default, headers included. */
  maxNatsPayloadBytes: 900 * KiB,
  /** A node sends anything larger by HTTP, so that on a slow uplink no heartbeat queues behind it. */
  maxNatsRequestBytes: 192 * KiB,
  /** A node's reply to a coordinator. It may cross NATS, which drops a client that falls 64 MiB behind. */
  maxNodeReplyBytes: 16 * MiB,
  /** An error's text travels in a header, and most gRPC clients take only 8 KiB of those. */
  grpcErrorChars: 5000,
  /** What a coordinator may send to the SDK ahead of its reading. */
  grpcWindowBytes: 4 * MiB,
  /** A page of a log or a tree. Stays under the 4 MiB that gRPC clients accept by default. */
  pageBytes: 1 * MiB,
  /** The largest blob. No chunk of a file is larger, so no party holds a whole large file. */
  blobBytes: 1 * MiB,
  /** Blob content in one upload or download. */
  blobBatchBytes: 8 * MiB,
  /** Blobs or chunks in one upload or download. */
  blobBatchCount: 4096,
  /** Content that rides in an append instead of an upload of its own. */
  inlineBlobBytes: 128 * KiB,
  /** Content that a sender puts in one pack. Each costs requests and commits, and a few are in memory at a time. */
  packBytes: 8 * MiB,
  /** Content that is read at a time, and the largest page of a tree. */
  readBytes: 4 * MiB,
  /** Content that a coordinator takes in one pack. */
  maxPackBytes: 16 * MiB,
  /** Parsed pages of trees that a process keeps, so that a checkpoint seldom reads any. */
  pageCacheBytes: 16 * MiB,
  /** Each thread takes about 25 MB. Work on fewer bytes than `fromBytes` is done before a thread would have it. */
  fileThreads: { max: 3, idleMs: 5000, fromBytes: 512 * KiB, fromFiles: 500, fromChunks: 100 },
  /** Enough for the largest workspace as one file in the smallest chunks. Their list must fit in one page. */
  maxFileChunks: 40_000,
  /** Baton keeps a fixed directory's history unasked, so it takes less than a checkpoint. A call waits `maxWaitMs` for it. */
  fixedHistory: {
    maxBytes: 1024 * MiB,
    maxFiles: 100_000,
    maxWaitMs: 5000,
    maxRestMs: 100,
    /** With this many turns running, captures pause between them. A turn that is ending overlaps the next one. */
    busyTurns: 4,
    retryMs: 600_000,
    replyMs: 60_000,
  },
  /** From this size a restore is slow enough for the likely successor to fetch ahead. It catches up this often. */
  prefetch: { fromFiles: 1000, fromBytes: 16 * MiB, everyMs: 2000 },
  /**
   * A smaller tree is scanned in a few milliseconds. A scan still comes every `scanEveryMs`, for what no event tells:
   * a write to a file that another program keeps mapped, or a new global ignore rule.
   */
  watcher: { fromFiles: 500, maxCount: 16, idleMs: 120_000, scanEveryMs: 60_000 },
  storage: {
    /** How long content that nothing names yet is kept, so that an upload has time to finish. */
    graceMs: 3_600_000,
    /** How long a checkpoint that is not its turn's last is kept. */
    historyMs: 86_400_000,
    /** A backup renews its hold on the packs three times in this long. */
    backupHoldMs: 300_000,
    s3TimeoutMs: 60_000,
    packsPerSweep: 500,
    /** The paths and hashes that a coordinator keeps to tell carried files from others, about 30 MB. */
    carriedCacheEntries: 300_000,
    /** Each holds up to a pack in memory. */
    concurrentReads: 8,
    /** What a coordinator keeps of packs' indexes, about 500,000 chunks, and of sessions' grants. */
    indexCacheBytes: 24 * MiB,
    grantCacheBytes: 16 * MiB,
    /** Pages of a tree that are read at once: room for the list of chunks of the largest workspace. */
    maxPagesBytes: 16 * MiB,
    /** The packs that a node keeps on its disk. */
    nodeCacheBytes: 2048 * MiB,
  },
  maxAttachmentBytes: 50 * MiB,
  maxAttachments: 20,

  /** Files, links and directories in a checkpoint. The list of a first one must fit in `maxMessageBytes`. */
  maxWorkspaceFiles: 250_000,
  /** Of a tool's path, or a link's target. Linux opens no longer one. */
  maxPathChars: 4096,
  /** Of a path in a checkpoint. It is part of a key, and Postgres indexes none over 2,704 bytes. */
  maxTreePathBytes: 2048,
  /** Content of a checkpoint. All of it is stored in Postgres, and fetched before a session can go on elsewhere. */
  maxWorkspaceBytes: 4096 * MiB,
  /** How long work on files holds the event loop before it lets heartbeats and streams run. */
  fileWorkSliceMs: 8,
  /** Reads of a file that keeps changing, before a checkpoint gives up. */
  maxFileReads: 4,
  /** How long a checkpoint waits for git to say what is ignored. Only a stuck git takes anything like it. */
  gitAnswerMs: 30_000,
  /** The newest commits of a repository that are searched for the history of a subdirectory that travels alone. */
  maxSubdirectoryCommits: 100_000,
  /** Paths named to the user and the model as staying behind. */
  maxLeftBehindPaths: 50,
  /** A larger file is neither merged by line nor shown as a patch: all its versions would be in memory. */
  maxTextFileBytes: 4 * MiB,
  /** Lines added and removed on one side of a merge. Comparing costs the square of it. */
  maxMergeEditLines: 4000,
  /** Time spent on one file's patch, after which the file is listed without one. */
  maxPatchMs: 1000,
  /** The patches of one diff together. Files after that are listed without one. */
  maxDiffChars: 32 * MiB,

  /** More failures than typing and stale scripts explain. Past them, unknown secrets cost four queries a second in all. */
  failedLogins: { perMinute: 60, screenEveryMs: 250, maxScreened: 1000 },
  /** A seeded secret is stored under a fast hash, like a random one, so it must be as hard to guess. */
  minSeedChars: 32,
  /** How long a stopping coordinator lets relayed replies run. Service managers wait 30 s or more. */
  relayGraceMs: 15_000,
  /** How long a move or a drain waits for the round to end, by default, before it ends a running command. */
  handOffDeadlineMs: 300_000,

  secrets: {
    /** Linux takes 128 KiB for one variable, and macOS 1 MiB for all of them. */
    maxBytes: 32 * KiB,
    /** Masking a shorter value would spoil other text. */
    minMaskedChars: 4,
    /** Each line of a longer value is masked by itself too, from this length. */
    minMaskedLineChars: 8,
    maxPerSession: 30,
    maxPerUser: 500,
  },
  backup: {
    /** The longest string that V8 can make. A line of 0.1.0 may hold a record of 200 MiB. */
    maxLineBytes: 511 * MiB,
    /** The rows that a backup reads and a restore writes at once, and the sizes by which they are sorted to keep to it. */
    batchBytes: 2 * MiB,
    rowClassBytes: [2 * KiB, 64 * KiB],
    /** The most in one message, or one encrypted frame. A lower value would make existing backups unreadable. */
    partBytes: MiB,
    /** Batches and packs that are read and compressed at once. */
    concurrency: 4,
  },

  automation: {
    /** Of schedules, and of triggers, for each user. A list of them is one message. */
    maxEach: 500,
    /** A stored prompt with its schema. A list reads them all. */
    maxRequestBytes: 128 * KiB,
    /** What a list shows of each prompt. */
    previewChars: 200,
    /** Each keeps this many firings. A trigger also keeps the last hour's, which its rate is counted from. */
    keptFirings: 20,
    /** A webhook's body. An issue with the longest text that GitHub allows takes about a quarter of it. */
    maxBodyBytes: 1 * MiB,
    perHour: { byDefault: 60, max: 3600 },
  },
  notifications: {
    maxNotifiers: 20,
    timeoutMs: 10_000,
    /** Together these keep trying for about a day. */
    backoff: { firstMs: 1000, maxMs: 3_600_000 },
    maxTries: 34,
    /** Of the error or the call that a notification quotes. */
    detailChars: 500,
  },

  maxQueueItems: 1000,
  /** The whole inbox is read at each change of its session. */
  maxInboxBytes: 24 * MiB,
  /** What a session's state shows of each waiting prompt. */
  queuePreviewChars: 10_000,
  /** What a transcript keeps of a running command's output. */
  shownOutputChars: 20_000,
  /** Records that the web app reads and draws at a time: several screens of conversation. */
  webPageRecords: 100,
  /** How far back the web app looks for a task list, which is seldom worth a whole large log. */
  webTaskLookBackRecords: 10_000,
  /** The web app draws a stream at most this often, which leaves the rest of each frame to typing. */
  webRedrawMs: 30,
  /** How often the web app reads what has no stream: the nodes, and what closed tabs left unsent. */
  webPollMs: 3000,
  /** A page pings each stream this often, and takes one that says nothing until the next ping for lost. */
  webPingMs: 6000,
  /** A first try to send from the web app is given up after this, and repeated. */
  webSendTimeoutMs: 15_000,
  /** Longer code is shown without colours, since colouring it would hold up the page. */
  maxHighlightedChars: 30_000,
  chat: {
    /** The terminal chat opens on the end of a log, however long that is. */
    openingRecords: 400,
    openingItems: 60,
    /** Its history file is read whole at each start. */
    historyEntries: 1000,
    historyEntryChars: 20_000,
    /** A longer reply is shown as plain text, since laying it out would hold up the keyboard. */
    markdownChars: 200_000,
  },
  maxTitleChars: 200,
  /** Keys, names, labels, rules and folders. */
  maxNameChars: 500,
  maxRules: 500,
  /** An audit entry names a command or a rule, and is no copy of it. */
  auditDetailChars: 500,
  /** Of one session. Each is in its row and in every list; a larger group gets the share with everyone. */
  maxShares: 100,
  maxListPage: 1000,
  /** Of one session. Each is noted in its row, which every turn rewrites. */
  maxRewinds: 1000,
  /** Turns at once on one node, which runs them all on one event loop. */
  maxNodeSlots: 10_000,
  /** A watcher this far behind is cut off, and resumes by `seq`. */
  maxWatcherBacklogBytes: 4 * MiB,
  /** Protobuf decoders refuse 100 nested messages, and each level of JSON takes three. */
  maxToolInputDepth: 24,
  /** Far more than any output limit allows, so only a server that never stops reaches it. */
  maxReplyChars: 8 * MiB,
  /** What is read of a provider's error, and what is shown of it. */
  modelErrorChars: { read: 64 * KiB, shown: 600 },
  /** Some servers say nothing while they write a long call. The first token gets longer: local models load slowly. */
  modelStall: { ms: 180_000, firstTokenFactor: 3, retries: 2 },
  /** The waits add up to 40 s, which outlasts a restart of the coordinator that relays the request. */
  modelRetry: { retries: 8, firstMs: 500, maxMs: 8000, maxRetryAfterMs: 120_000 },
  /** How often a model is told that its reply was empty, or that its call was broken or written as text. */
  modelCorrections: 2,
  /** Asking a server about its model: the wait for an answer and for a model to load, and how long answers are kept. */
  modelFacts: { answerMs: 5000, loadMs: 540_000, localMs: 60_000, keptMs: 3_600_000 },
  /** Anthropic takes only small images once a request has more than 20, and 32 MB of base64 in all. */
  requestImages: { count: 20, bytes: 20 * MiB, sidePixels: 8000 },
  /** 5 MiB and 20 MiB once in base64. */
  imageBytes: { anthropic: 3.75 * MiB, openai: 15 * MiB, "openai-responses": 15 * MiB },
  /** Recoveries in a row without a finished call, after which the turn fails. */
  maxRecoveries: 3,

  agent: {
    maxFallbacks: 16,
    /** Until an outside agent has opened its conversation. Some start their MCP servers first. */
    startMs: 60_000,
    /** Silence while no call runs. Agents retry their provider for minutes without a word. */
    stallMs: 600_000,
    /** For an agent to wind up after it is told to cancel. Then its process is ended. */
    cancelMs: 5000,
    /** A process outlives its turn by this long, so that a reply to its answer needs no start. */
    idleMs: 60_000,
    /** Idle processes on one node. Each takes some hundred MB. */
    maxIdle: 8,
    /** One message on its stdout: several images, or a large file twice for a diff. */
    maxMessageChars: 32 * MiB,
    /** Lines on its stdout that are not ACP. A banner or a stray warning is let pass. */
    maxStrayLines: 100,
    /** Updates, and their size, with no call ending in between. The longest reply has a tenth as many. */
    maxUpdates: 2_000_000,
    maxUpdateChars: 512 * MiB,
    /** Plans and notices with no call ending in between. */
    maxAsides: 1000,
    /** Calls at once, and in one prompt. */
    maxOpenCalls: 1000,
    maxCalls: 50_000,
    /** Of one call. */
    maxDiffFiles: 50,
    /** Records that wait for their commit, at which its stdout is no longer read. */
    maxUncommitted: 200,
    /** A call's input, as JSON. Of a larger one only the command or path is logged. */
    maxInputChars: 1 * MiB,
    /** Its slash commands, and the length of what describes each. They ride in every view of the session. */
    commands: { count: 200, chars: 100 },
    /** The end of its stderr, for an error. */
    stderrChars: 2000,
    /** What a hand-over holds of the latest rounds, and of what was said before them. */
    handOverTokens: { recent: 20_000, earlier: 10_000 },
    /** How often a node looks for agents that were installed, or logged in to. */
    detectMs: 5000,
  },

  tasks: {
    /** The rounds of a turn that nobody is expected to watch. */
    rounds: 200,
    checkTries: 3,
    maxCheckTries: 100,
    maxAttempts: 32,
    /** The prompt is logged once for each attempt, and all of them in one append. */
    maxAttemptsBytes: 16 * MiB,
    /** What an attempt is told of the turns before it. */
    backgroundTokens: 20_000,
    maxCheckChars: 10_000,
    maxSchemaBytes: 256 * KiB,
    /** A schema's patterns can take exponential time, and they run on the event loop. */
    schemaMs: 2000,
    /** How often an answer that doesn't fit the schema goes back to the agent. */
    schemaCorrections: 2,
    /** One clone or push, and one request to a forge's API. */
    gitMs: 1_800_000,
    forgeMs: 30_000,
    /** The waits before they are tried again, when the host is out of reach or overloaded. */
    retryMs: [1000, 3000, 10_000],
    /** Of each of the four texts that a pull request quotes. GitHub takes 65,536 in all. */
    pullRequestPartChars: 12_000,
  },

  pairingCodeMs: 600_000,
  /** Wrong guesses after which a code stops working, for that sender and for all. A code has 40 bits. */
  pairingGuesses: { sender: 5, all: 100 },
  /** How long the id of a handled chat message is kept. Telegram redelivers for a day. */
  chatMessageIdMs: 7 * 86_400_000,
  /** Unsent messages to one chat, past which the rest waits in the session's log. */
  maxChatOutbox: 50,
  /** Messages that one reply is cut into. Nobody reads more on a phone. */
  maxReplyParts: 20,
  /** Files that one turn sends to a chat, and Telegram's limit for each. */
  maxReplyFiles: 10,
  maxSentFileBytes: 50_000_000,
  /** Open approvals and questions that notices bring to one chat. Others follow as these are answered. */
  maxChatPrompts: 10,
  /** Sessions for which a coordinator remembers how far their last watcher got. */
  rememberedWatches: 10_000,

  /** What one call gives the model: about 12,000 tokens. */
  toolOutputBytes: 48 * KiB,
  /** Lines of a file that one read gives, unless it asks for more. */
  readLines: 2000,
  /** Entries, paths or matches in one result. Past this, a narrower question serves better. */
  maxListedItems: 1000,
  /** What a search shows of each matching line, since minified files have huge ones. */
  matchLineBytes: 300,
  /** Each ripgrep uses every core, so more at once only adds memory. */
  maxConcurrentSearches: 4,
  /** Searches, reads and fetches. A stop waits for them. */
  toolTimeoutMs: 30_000,
  /** Up to this size, a hop to the thread pool costs more than the read or write itself. */
  syncFileBytes: 64 * KiB,
  /** An edit holds its file in memory, and scans it on the event loop. */
  maxEditBytes: 8 * MiB,
  /** Changed lines. The cost of a diff grows with their square. */
  maxDiffLines: 400,
  /** From the first change to the last. Comparing this much takes some tens of milliseconds. */
  maxEditDiffChars: 500_000,
  /** What an approval shows of the text to be written. The call's input holds all of it. */
  previewBytes: 4 * KiB,
  /** An image or a PDF is held in memory whole. As large as an attachment. */
  maxMediaBytes: 50 * MiB,
  /** What every provider takes, also in a request with many images. A larger image is scaled, to `scaledBytes` at most. */
  fittedImage: { maxBytes: 3.75 * MiB, sidePixels: 2000, scaledBytes: 1 * MiB },
  commandTimeoutSeconds: 120,
  /** Longer work belongs in the background. */
  maxCommandTimeoutSeconds: 3600,
  /** Between SIGTERM and SIGKILL. */
  killGraceMs: 2000,
  /** A longer command is not parsed for rules, and asks. */
  maxParsedCommandChars: 100_000,
  /** Nor is one with more parentheses open at once: the parser reads the rest of the command again for each. */
  maxCommandNesting: 32,
  /** What watchers see of a command while it runs. */
  liveOutputBytes: 256 * KiB,
  /** The file that keeps a command's long output. */
  spillFileBytes: 16 * MiB,
  /** For each session. The oldest go first. */
  maxSpillFiles: 16,
  /** For each session. */
  maxBackgroundCommands: 32,
  /** Enough to tell which background command is meant. */
  shownScriptBytes: 200,
  sandbox: {
    /** Open at once through one session's proxy. Package managers use up to about 100. */
    maxConnections: 512,
    /** Hosts that one command may ask about. Further ones are refused, so that it can't bury its user in questions. */
    maxQuestions: 20,
    /** A session's network outlasts its last process by this long, since making one starts a process of Node. */
    idleMs: 30_000,
  },
  /** Shells and forwarded connections. */
  streams: {
    /** How far a sender may be ahead of the reader. Divided by the round trip's time, it caps the throughput. */
    windowBytes: 2 * MiB,
    /** The same for a terminal's output, all of which is still shown after Ctrl-C. */
    terminalWindowBytes: 128 * KiB,
    maxCreditBytes: 4 * MiB,
    /** Of data in one frame. Between two coordinators a frame must fit into a NATS message. */
    frameBytes: 256 * KiB,
    /** A connection with this much unsent is closed. */
    maxBufferedBytes: 16 * MiB,
    pingMs: 5000,
    silenceMs: 30_000,
    /** How long a coordinator waits for a node that it has asked to connect. A shell also waits for its files. */
    connectMs: 5000,
    /** A command is one argument of bash, and Linux takes 128 KiB for each. */
    maxCommandBytes: 100 * KiB,
    /** For each session. */
    maxShells: 32,
    /** For each node. */
    maxForwards: 2000,
    /** While a user types in a shell, the files are stored this often. */
    checkpointMs: 10_000,
  },
  /** Of a page, after decompression. */
  maxFetchBytes: 5 * MiB,
  maxRedirects: 5,
  /** From HTML to Markdown, which shares the event loop. Ten times what an ordinary page of the largest size takes. */
  pageConversionMs: 5000,
  /** A turn waits this long for an MCP server to start and list its tools. */
  mcpConnectTimeoutMs: 15_000,
  /** An MCP server that is down is left alone this long, so that it doesn't delay every turn. */
  mcpRetryMs: 60_000,
  /** Without a result or a report of progress; and with such reports, in all. */
  mcpCallTimeoutMs: 120_000,
  mcpLongestCallMs: 3_600_000,
  mcpLoginMs: 600_000,
  /** Past either, tools are offered through a search. OpenAI takes 128, and models choose worse well before that. */
  mcpListedTools: { count: 64, bytes: 96 * KiB },
  mcpSearchResults: 5,
  /** Of one tool's input schema, once its references are written out. A search result must hold it whole. */
  mcpSchemaBytes: 40 * KiB,
  mcpSchemaNodes: 5000,
  mcpInstructionsBytes: 8 * KiB,
  /** Of each MCP tool. They ride in every request. */
  mcpDescriptionBytes: 2 * KiB,
  /** Of AGENTS.md, which does too. */
  instructionsBytes: 32 * KiB,
  /** Of all the instruction files that are read at once, with their imports. */
  allInstructionsBytes: 128 * KiB,
  /** Imports of imports. Claude Code follows no more. */
  maxImportDepth: 5,
  /**
   * A turn starts without `git status` if it takes longer, and the model sees only its first lines. In a copied
   * repository git would read every file, so it isn't tried with an index of more than about a thousand.
   */
  gitStatus: { timeoutMs: 1000, lines: 20, maxCopiedIndexBytes: 100 * KiB },
  /** Files that a command's patterns are compared with, before a rule gives up and the command asks. */
  maxGlobEntries: 5000,
  /** Each is listed to the model, with its description, and so rides in every request. */
  maxSkills: 100,
  skillDescriptionChars: 1024,

  /** How long a collector that is down can delay the end of a process. */
  telemetryFlushMs: 750,
  /** What the trace exporter or the search indexer reads of all logs in one step, so that none blocks a round for long. */
  followedBytes: 256 * KiB,
  traces: {
    /** Spans in one request. With content they must still fit the 4 MiB that a gRPC server takes by default. */
    batch: 512,
    batchWithContent: 64,
    turnsPerPass: 200,
    /** After a coordinator's death, how long the spans that it was sending wait for another. */
    claimMs: 5000,
    /** Turns that a coordinator remembers its place in. One that it has forgotten is read again from its start. */
    followedTurns: 10_000,
  },
  callSummaryChars: 200,
  search: {
    maxTerms: 32,
    /** A longer word is indexed and searched for by its start. */
    wordChars: 40,
    /** Of each end of a message or a call. Indexing megabytes at once would hold up the coordinator. */
    recordEndChars: 100_000,
    matchChars: 160,
    /** Words in one row of the index. A turn rewrites a session's last row, so this bounds what a turn costs. */
    partWords: 4000,
    /** How often the indexer runs, the sessions that it takes in one step, and how old it lets a running session's index become. */
    everyMs: 1000,
    batch: 100,
    runningMs: 30_000,
    /** What a search indexes first, so that it finds what has just been written. */
    catchUpBatch: 16,
    catchUpPasses: 2,
    /** A search first tries this many of the newest sessions one by one, which is enough for a common word. */
    recentSessions: 500,
    /** The same once it is known that there are many matches, and before the index is asked for them all. */
    laterSessions: 10_000,
    /** Up to this many matches are each looked up and sorted. With more, the list is read in order. */
    fewMatches: 1000,
    /** A word in more sessions than this is looked up in the index only when all else has failed. */
    quickMatches: 100_000,
  },
  /** Of each prompt, reply, input or output in a span, so that a batch stays within what collectors take. */
  spanContentChars: 8192,
} as const;
