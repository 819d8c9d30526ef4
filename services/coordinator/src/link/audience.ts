import type { Bus } from "@baton/link";
import { Audience, SessionIds, subjects } from "@baton/protocol";
import { type Clock, type Random, sleep } from "@baton/runtime";
import type { Feeds } from "../feeds/feeds.ts";

export type AskAudience = (request: SessionIds) => Promise<Audience>;

interface AudienceParts {
  bus: Bus;
  feeds: Feeds;
  clock: Clock;
  random: Random;
}

/** How long to wait for other coordinators. One that is slower is too stalled to serve its watchers, so they don't count. */
const answerMs = 1000;

/** By session, the highest of its `seq`s. */
function highest(seqs: Record<string, number>[]): Record<string, number> {
  return Object.fromEntries(seqs.flatMap((each) => Object.entries(each)).sort(([, a], [, b]) => a - b));
}

/** Answers other coordinators' questions about who is watching, and returns the way to ask them all. */
export function shareAudience({ bus, feeds, clock, random }: AudienceParts): AskAudience {
  bus.subscribe(subjects.audienceWanted, ({ data, reply }) => {
    if (reply) bus.publish(reply, Audience.encode(feeds.audienceOf(SessionIds.decode(data).sessionIds)).finish());
  });

  return async (request) => {
    const answers: Audience[] = [];
    const subject = subjects.audience(random.hex(10));
    const unsubscribe = bus.subscribe(subject, ({ data }) => void answers.push(Audience.decode(data)));
    bus.publish(subjects.audienceWanted, SessionIds.encode(request).finish(), subject);
    await sleep(clock, answerMs);
    unsubscribe();
    answers.push(feeds.audienceOf(request.sessionIds));
    return {
      watchedIds: [...new Set(answers.flatMap(({ watchedIds }) => watchedIds))],
      seen: highest(answers.map(({ seen }) => seen)),
      unconfirmed: highest(answers.map(({ unconfirmed }) => unconfirmed)),
    };
  };
}
