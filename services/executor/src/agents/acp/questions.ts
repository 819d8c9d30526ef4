import type { ElicitationContentValue, ElicitationSchema, EnumOption } from "@agentclientprotocol/sdk/unstable";
import type { Question, Reply } from "@baton/protocol";

/** What the kinds of field in a form have between them. */
interface Field {
  type: string;
  title?: string | null;
  description?: string | null;
  enum?: string[] | null;
  oneOf?: EnumOption[] | null;
  items?: { enum?: string[]; anyOf?: EnumOption[] };
}

const yesOrNo = [
  { title: "Yes", value: true },
  { title: "No", value: false },
];

function optionsOf({ type, items, ...field }: Field): { title: string; value: string | boolean }[] {
  if (type === "boolean") return yesOrNo;
  const titled = field.oneOf ?? items?.anyOf ?? [];
  const plain = field.enum ?? items?.enum ?? [];
  return [
    ...titled.map(({ title, const: value }) => ({ title, value })),
    ...plain.map((value) => ({ title: value, value })),
  ];
}

/** An agent's form as questions, and the way back from their answers. */
export class Form {
  readonly questions: Question[];
  readonly #all: Record<string, Field>;
  readonly #asked: [key: string, field: Field][];

  constructor(message: string, { properties = {} }: ElicitationSchema) {
    this.#all = properties as Record<string, Field>;
    // Any question takes the user's own words, so the field that a form adds for those is not asked separately.
    this.#asked = Object.entries(this.#all).filter(
      ([key]) => !(key.endsWith("_custom") && key.slice(0, -7) in properties),
    );
    this.questions = this.#asked.map(([key, field], index) => {
      const label = field.description ?? (this.#asked.length > 1 ? (field.title ?? key) : "");
      return {
        text: [...new Set([index === 0 ? message : "", label])].filter(Boolean).join("\n"),
        options: optionsOf(field).map(({ title }) => title),
        multiple: field.type === "array",
      };
    });
    if (this.questions.length === 0) this.questions.push({ text: message, options: ["Continue"], multiple: false });
  }

  fill(replies: readonly Reply[]): Record<string, ElicitationContentValue> {
    const content: Record<string, ElicitationContentValue> = {};
    for (const [index, [key, field]] of this.#asked.entries()) {
      const options = optionsOf(field);
      const answers = replies[index]?.values.filter(Boolean) ?? [];
      const optionFor = (answer: string): string | boolean | undefined =>
        options.find(({ title }) => title.toLowerCase() === answer.toLowerCase())?.value;
      const ownWords = `${key}_custom` in this.#all ? answers.filter((answer) => optionFor(answer) === undefined) : [];
      if (ownWords.length > 0) content[`${key}_custom`] = ownWords.join(", ");
      const values = answers
        .filter((answer) => !ownWords.includes(answer))
        .map((answer) => optionFor(answer) ?? answer);
      const [value] = values;
      if (value === undefined) continue;
      const isNumber = (field.type === "number" || field.type === "integer") && Number.isFinite(Number(value));
      content[key] = field.type === "array" ? values.map(String) : isNumber ? Number(value) : value;
    }
    return content;
  }
}
