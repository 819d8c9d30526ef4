import { type ComponentProps, type ReactNode, useId } from "react";

interface Labelled {
  name: string;
  label: string;
  hint?: ReactNode;
}

interface FrameProps extends Omit<Labelled, "name"> {
  control(ids: { id: string; "aria-describedby"?: string }): ReactNode;
}

function Frame({ label, hint, control }: FrameProps): ReactNode {
  const [id, hintId] = [useId(), useId()];
  return (
    <div className="field">
      <label htmlFor={id}>{label}</label>
      {control({ id, "aria-describedby": hint ? hintId : undefined })}
      {hint && <small id={hintId}>{hint}</small>}
    </div>
  );
}

type FieldProps = Labelled & ComponentProps<"input"> & { suggestions?: readonly string[] };

/** One line of text, or with `type` a number, a password or a checkbox. */
export function Field({ label, hint, suggestions, ...input }: FieldProps): ReactNode {
  const listId = useId();
  const control: FrameProps["control"] = (ids) => (
    <>
      <input type="text" autoComplete="off" list={suggestions && listId} {...ids} {...input} />
      {suggestions && (
        <datalist id={listId}>
          {suggestions.map((value) => (
            <option key={value} value={value} />
          ))}
        </datalist>
      )}
    </>
  );
  return <Frame label={label} hint={hint} control={control} />;
}

export function TextField({ label, hint, ...area }: Labelled & ComponentProps<"textarea">): ReactNode {
  return <Frame label={label} hint={hint} control={(ids): ReactNode => <textarea rows={4} {...ids} {...area} />} />;
}

export function SelectField({ label, hint, ...select }: Labelled & ComponentProps<"select">): ReactNode {
  return <Frame label={label} hint={hint} control={(ids): ReactNode => <select {...ids} {...select} />} />;
}
