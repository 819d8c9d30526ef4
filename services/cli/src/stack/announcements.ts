// The lines that `baton join` prints, and the patterns by which `baton up` recognises them from its own node.

export const nodeRuns = {
  line: (name: string): string => `Node ${name} is running. To run it again later: baton join`,
  pattern: /^Node (.+) is running\. /,
};

export const nodeDismissed = {
  line: (name: string): string => `Node ${name} was dismissed by the cluster.`,
  pattern: / was dismissed by the cluster\.$/,
};

/** The variable by which `baton up` tells the node that it starts. */
export const startedByUp = "BATON_STARTED_BY_UP";
