import type { services } from "@baton/protocol";
import type { Right, Role } from "../session/access.ts";
import type { Methods } from "./call.ts";

/**
 * A role is the least that the caller's token must have; the handler then keeps to what is the caller's. A right is to
 * the session that the request's `sessionId` names, and the handler gets that session's whole id there.
 */
export type Need = Role | Right;

/** What each call of the API needs. A call without a row is a type error. */
export const needs: { [S in keyof typeof services]: Record<keyof Methods<S>, Need> } = {
  access: {
    createToken: "member",
    listTokens: "member",
    revokeToken: "member",
    readAudit: "operator",
    createLoginLink: "viewer",
  },
  channels: {
    add: "operator",
    list: "viewer",
    watch: "viewer",
    pair: "member",
    remove: "member",
    claim: "operator",
    load: "operator",
    commit: "operator",
    redeem: "operator",
  },
  cluster: {
    status: "viewer",
    backup: "operator",
    rotateKeys: "operator",
  },
  files: {
    readTree: "read",
    writeTree: "own",
  },
  nodes: {
    list: "viewer",
    invite: "member",
    drain: "member",
    undrain: "member",
    remove: "member",
  },
  notifiers: { add: "member", list: "viewer", test: "member", remove: "member" },
  schedules: {
    add: "member",
    list: "viewer",
    get: "viewer",
    run: "member",
    pause: "member",
    resume: "member",
    remove: "member",
  },
  triggers: { add: "member", list: "viewer", get: "viewer", remove: "member" },
  secrets: {
    set: "member",
    list: "viewer",
    remove: "member",
  },
  processes: {
    list: "read",
    read: "read",
    end: "stop",
  },
  sessions: {
    // These four ask for more inside their transaction, by what they are to do.
    create: "member",
    run: "member",
    send: "stop",
    act: "stop",
    watch: "read",
    read: "read",
    get: "read",
    explain: "read",
    list: "viewer",
    watchList: "viewer",
    getAudience: "member",
    import: "own",
    delete: "manage",
    usage: "viewer",
    planRewind: "own",
    fork: "own",
    share: "own",
    unshare: "own",
  },
  users: {
    add: "operator",
    list: "viewer",
    reset: "operator",
    remove: "operator",
  },
};

/** All that a paired chat can reach. It can't make itself a token. */
export const chatServices: readonly (keyof typeof services)[] = ["sessions", "files"];
