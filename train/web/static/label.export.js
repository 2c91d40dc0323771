// Exporting the model and shrinking it. Both of the workbench's pages draw this.

import { html } from "./label.html.js";

const SIZES = {
  small: "A small model looks at each image with DINOv2-small alone.",
  tiny: "A tiny model is a network for phones, and the quickest. Training it takes several minutes.",
};

// `job` is what ExportJob.status gives. `whyNot` is a sentence, if there is nothing to export yet.
// `revision` is that of the labels now, or null if `job` was made from other labels than this page's.
export function ExportPanel({ job, revision, whyNot, offline, onExport, onShrink }) {
  const { stage, result, subject, columns = [], shrink = {} } = job;
  const isBusy = stage === "running" || shrink.stage === "running";
  const learned = new Intl.ListFormat("en-GB").format(columns.length ? columns : [subject ?? ""]);
  return html`<section class="box" aria-label="Export">
    <button type="button" id="export" disabled=${Boolean(whyNot) || isBusy} onClick=${() => onExport()}>Export the model</button>
    ${whyNot && html`<p class="soft">${whyNot}</p>`}
    <div id="exported" aria-live="polite">
      <${Progress} job=${job} id="stages" name="export" offline=${offline} />
      ${stage === "done" && html`
        <${Outcome} id="score" result=${result} />
        <p><a href="report" target="_blank">Open the report</a></p>
        <p>The model is in <code>${result.model}</code></p>
        <p>Give that folder to <code>keras-attr predict</code> or <code>keras-attr serve</code>.</p>
        ${learned !== "label" && html`<p>It is a model of ${learned}.</p>`}
        ${revision != null && revision !== job.revision && html`<p class="warn">The labels have changed since this export.</p>`}`}
    </div>
    ${stage === "done" && result.sizes.length > 0 && html`<${Shrinking} sizes=${result.sizes} job=${shrink} offline=${offline} onShrink=${onShrink} />`}
  </section>`;
}

function Shrinking({ sizes, job, offline, onShrink }) {
  const choice = (size) => html`<li key=${size}>
    <button type="button" id=${`shrink-${size}`} disabled=${job.stage === "running"} onClick=${() => onShrink(size)}>Make it ${size}</button>
    <p class="soft">${SIZES[size]}</p>
  </li>`;
  return html`<div id="shrinking">
    <h2>Shrink the model</h2>
    <p class="soft">A smaller model can learn from this one's answers for all your images, labelled or not.</p>
    <ul>${sizes.map(choice)}</ul>
    <div id="shrunk" aria-live="polite">
      <${Progress} job=${job} id="shrink-stages" name="shrinking" offline=${offline} />
      ${job.stage === "done" && html`<${Outcome} result=${job.result} /><p>The ${job.subject} model is in <code>${job.result.model}</code></p>`}
    </div>
  </div>`;
}

function Progress({ job: { stage, step, steps, error }, id, name, offline }) {
  const line = (words, index) => html`<li class=${index === step ? "now" : "soft"}>${index < step ? "✓" : index === step ? "…" : "·"} ${words}</li>`;
  if (stage === "failed") return html`<p class="alert">The ${name} failed. ${error}</p>`;
  if (stage === "stopped") return html`<p class="alert">The last ${name} did not finish, because the server was stopped. Start it again.</p>`;
  if (stage !== "running") return null;
  return offline ? html`<p class="warn">The server stopped during the ${name}.</p>` : html`<ol id=${id} class="stages">${steps.map(line)}</ol>`;
}

const Outcome = ({ id, result }) => html`
  <div id=${id}>${result.score.split("\n").map((paragraph) => html`<p>${paragraph}</p>`)}</div>
  ${result.warnings.map((warning) => html`<p class="warn">${warning}</p>`)}`;
