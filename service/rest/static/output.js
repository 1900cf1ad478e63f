// A result in each output format, to read, copy and download.

import { useAnswer } from "./api.js";
import { html, useState } from "./ui.js";
import { Words } from "./widgets.js";

const MOST_SHOWN = 20_000; // characters

export function CopyButton({ text, label = "Copy" }) {
  const [isCopied, setCopied] = useState(false);
  async function copy({ target }) {
    if (navigator.clipboard) {
      await navigator.clipboard.writeText(text);
    } else {
      // Browsers keep `clipboard` from plain HTTP on any host but this one.
      const field = Object.assign(document.createElement("textarea"), { value: text });
      target.after(field);
      field.select();
      document.execCommand("copy");
      field.remove();
      target.focus();
    }
    setCopied(true);
    setTimeout(() => setCopied(false), 1200);
  }
  return html`<button type="button" disabled=${text == null} onClick=${copy}>${isCopied ? "Copied" : label}</button>`;
}

function download(blob, name) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** A format whose text is at hand. */
export const ownFormat = (name, summary, suffix, text) => ({ name, summary, suffix, load: async () => ({ text, blob: new Blob([text]) }) });

/** Each format is `{name, summary, suffix, load}`. `subject` tells one result from another, and `stem` names its files. */
export function Output({ formats, subject, stem, chosen, onChoose }) {
  const format = formats.find(({ name }) => name === chosen) ?? formats[0];
  const { value, error, isWaiting } = useAnswer(format.load, [subject, format.name]);
  const file = `${stem}-${format.name}`.replace(/[^\w.-]+/g, "_") + format.suffix;
  const shown = value?.text.length > MOST_SHOWN ? `${value.text.slice(0, MOST_SHOWN)}\n…` : value?.text;
  return html`
    <div class="output">
      <div class="row">
        <div class="tabs" role="tablist" aria-label="Format">
          ${formats.map(({ name, summary }) => html`
            <button role="tab" title=${summary} aria-selected=${name === format.name} onClick=${() => onChoose(name)}>${name}</button>`)}
        </div>
        <div class="row">
          <${CopyButton} text=${value?.text} />
          <button disabled=${!value} onClick=${() => download(value.blob, file)}>Download</button>
        </div>
      </div>
      <pre tabindex="0" aria-label=${format.summary} aria-busy=${isWaiting}>
        ${error ? html`<span class="failed"><${Words} text=${error.message} /></span>` : shown}
      </pre>
      ${value?.warning && html`<p class="stale">${value.warning}</p>`}
    </div>`;
}
