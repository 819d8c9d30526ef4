// A running command may ask about one host after another. Each question but a call's first gets an id of its own, in
// place of the call's, so that a late answer to one can never settle the next.

export function laterApprovalId(callId: string, seq: number): string {
  return `${callId}#${seq}`;
}

/** The call that an approval or its answer belongs to. */
export function callIdOf(approvalId: string): string {
  return approvalId.replace(/#\d+$/, "");
}
