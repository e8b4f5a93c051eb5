import { useRef, useState } from "preact/hooks";
import type { Media } from "../data/types";
import { brief, counted, whole } from "../parts/format";
import { Table } from "../parts/Table";

function Picture({ url, caption, label }: { url: string; caption: string | null; label: string }) {
  const dialog = useRef<HTMLDialogElement>(null);
  // A small image is enlarged, and its pixels should then show as they are.
  const [isSmall, setSmall] = useState(false);
  const image = (
    <img
      src={url}
      alt={caption ?? label}
      class={isSmall ? "small" : ""}
      onLoad={(event) => setSmall(event.currentTarget.naturalWidth <= 256)}
    />
  );
  return (
    <>
      <button
        type="button"
        class="picture"
        title="Enlarge"
        onClick={() => dialog.current?.showModal()}
      >
        {image}
      </button>
      {caption && <p class="muted">{caption}</p>}
      <dialog ref={dialog} class="enlarged" aria-label={label}>
        <button type="button" class="picture" title="Close" onClick={() => dialog.current?.close()}>
          <img src={url} alt="" class={isSmall ? "small" : ""} loading="lazy" />
        </button>
      </dialog>
    </>
  );
}

export function Item({ media, label }: { media: Media; label: string }) {
  switch (media.type) {
    case "image":
      return <Picture url={media.url} caption={media.caption} label={label} />;
    case "text":
      return (
        <>
          <pre>{media.text}</pre>
          {media.total > media.text.length && (
            <p class="muted">The start of {counted(media.total, "character")}</p>
          )}
        </>
      );
    case "table":
      return (
        <>
          <Table plain head={media.columns} rows={media.rows.map((row) => row.map(brief))} />
          {media.total > media.rows.length && (
            <p class="muted">
              The first {whole(media.rows.length)} of {counted(media.total, "row")}
            </p>
          )}
        </>
      );
    case "histogram":
      return <p class="note">A histogram of {counted(media.counts.length, "bin")}</p>;
    case "missing":
      return <p class="note bad">{media.text}</p>;
  }
}
