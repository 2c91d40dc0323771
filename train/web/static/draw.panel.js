// How good the proposals are, the export, and the keys.

import { allSaved, ask, takeStatus } from "./draw.server.js";
import { act, counted, isMasks, state, task } from "./draw.state.js";
import { ExportPanel } from "./label.export.js";
import { html } from "./label.html.js";

function estimateWords() {
  const { expected, fewest, error } = state.estimate;
  if (error) return ["No estimate", error];
  if (!expected) return ["No estimate yet", fewest && `It takes ${fewest} different images that are done.`];
  const [value, low, high] = [expected.value, expected.low, expected.high].map(Math.round);
  const likely = `It is likely ${low} to ${high}, from ${counted(expected.images, "image")} that the model had not learned from.`;
  return [
    isMasks ? `Overlap about ${value} out of 100` : `Average precision about ${value} out of 100`,
    `${likely} ${expected.remark} Any mistake that you accepted counts as right. Export trains a fuller model, with its own score.`,
  ];
}

export function ModelPanel() {
  const [figure, note] = estimateWords();
  const { export: job, revision, why_no_export: whyNot } = state.status;
  const start = () => act(async () => (await allSaved(), takeStatus(await ask("export"))));
  const isOurs = job.subject === task || job.stage === "running";
  return html`<div id="model">
    <section class="box">
      <h2>How good the ${isMasks ? "fill is" : "proposals are"}</h2>
      <p id="estimate">${figure}</p>
      <p id="estimate-note" class="soft">${note}</p>
    </section>
    <${ExportPanel} job=${isOurs ? job : { stage: "idle" }} revision=${revision} whyNot=${whyNot} offline=${state.offline} onExport=${start} />
    <details id="keys" class="box">
      <summary>Mouse, touch and keys</summary>
      <p>The wheel, two fingers, or + and − zoom, and 0 fits the image. Two fingers or the middle button pan. H hides the marks.</p>
      <p>The arrow keys move a cursor, and with Shift they move it further. Space starts and ends a ${isMasks ? "stroke" : "box"}.</p>
      ${isMasks
        ? html`<p>[ and ] change the brush's width.</p>`
        : html`<p>A right click deletes a box. [ and ] select the boxes in turn. The arrow keys then move one, and with Shift they resize it.</p>`}
    </details>
  </div>`;
}
