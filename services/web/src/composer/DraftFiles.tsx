import { X } from "lucide-react";
import type { ReactNode } from "react";
import { FileLabel } from "../conversation/Attachments.tsx";
import { IconButton } from "../ui/buttons.tsx";
import { useLoaded } from "../ui/hooks.ts";
import { isPicture, urlOf } from "../ui/object-urls.ts";

function Thumbnail({ file }: { file: File }): ReactNode {
  const { value } = useLoaded(async (signal) => urlOf(file, signal), file);
  return <img src={value} alt={file.name} />;
}

export function DraftFiles({ files, onChange }: { files: File[]; onChange(files: File[]): void }): ReactNode {
  if (files.length === 0) return null;
  return (
    <div className="attachments">
      {[...files.entries()].map(([position, file]) => (
        <span key={position} className="file">
          {isPicture(file.type) ? <Thumbnail file={file} /> : <FileLabel name={file.name} size={file.size} />}
          <IconButton
            icon={X}
            label={`Remove ${file.name}`}
            onClick={(): void => onChange(files.toSpliced(position, 1))}
          />
        </span>
      ))}
    </div>
  );
}
