// What a connection gives and throws. It is apart from the connection, so that using it doesn't load the SDK.

/** A tool as its server lists it. Only the name is known to be in form. */
export interface ListedTool {
  name: string;
  description?: unknown;
  inputSchema?: unknown;
  execution?: unknown;
}

/** The server has forgotten the session, and so did nothing with the request. */
export class SessionExpired extends Error {}

/** The server refused the request for want of an OAuth login. */
export class LoginNeeded extends Error {}
