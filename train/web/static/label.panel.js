// How good the model is, what would help it, and its export.

import { startExport, startShrinking } from "./label.actions.js";
import { openCamera, tryFile } from "./label.adding.js";
import { ExportPanel } from "./label.export.js";
import { Button, FileButton, html } from "./label.parts.js";
import { openShelf } from "./label.shelves.js";
import { act, counted, isTags, state, summary } from "./label.state.js";

const FEW_IMAGES = 5;
const MOST_LISTED = 3;

export const ModelPanel = () => html`<div id="model"><${Estimate} /><${Next} /><${Trial} /><${Export} /></div>`;
const hasModel = () => state.insight.checks !== undefined;

function estimateWords() {
  const { estimate, checks, fewest_checks: fewest, is_cross_validated: isWhole, error, basis } = state.insight;
  if (error) return ["No estimate", error];
  if (!basis) return ["Not worked out yet", ""];
  if (!hasModel()) return ["No model yet", isTags() ? "Confirm four images, with and without a tag." : "Label images of two classes."];
  if (!estimate && isWhole) return ["No estimate yet", "It needs more images of each class."];
  if (!estimate) {
    return ["No estimate yet", `It takes ${fewest} spot checks, and ${checks} can be used. They come under Label, after 24 labels.`];
  }
  const [value, low, high] = [estimate.value, estimate.low, estimate.high].map(Math.round);
  const source = isWhole ? `${counted(estimate.images, "image")}, each held out in turn` : counted(checks, "spot check");
  if (!isTags()) return [`About ${value}% right`, `Likely ${low}% to ${high}%, from ${source}.`];
  return [`About ${value} out of 100`, `Likely ${low} to ${high}, from ${source}. This F-measure counts missed and wrong tags.`];
}

function Estimate() {
  const [figure, note] = estimateWords();
  return html`<section class="box">
    <h2>How good the model is</h2>
    <p id="estimate">${figure}</p>
    <p id="estimate-note" class="soft">${note}</p>
  </section>`;
}

function Next() {
  const { confusions = [], suspects } = state.insight;
  const count = (name) => summary().classes.find((one) => one.name === name)?.count;
  const scarce = summary().classes.filter((one) => one.count > 0 && one.count < FEW_IMAGES).sort((a, b) => a.count - b.count);
  const findMore = (name) => html`<${Button} aria-label=${`Find more ${name}`} does=${() => openShelf("like", name)}>Find more<//>`;
  const pairs = confusions.filter(({ first, second }) => count(first) && count(second)).slice(0, MOST_LISTED);
  const steps = [
    suspects > 0 && html`<li id="suspects">
      <span>${counted(suspects, "label")} ${suspects === 1 ? "looks" : "look"} wrong.</span>
      <${Button} id="review" does=${() => openShelf("suspect")}>Review<//>
    </li>`,
    ...pairs.map(({ first, second, mistakes }) => html`<li class="confusion">
      <span>It mixed up <b>${first}</b> and <b>${second}</b> ${mistakes === 1 ? "once" : `${mistakes} times`}.</span>
      ${findMore(count(first) <= count(second) ? first : second)}
    </li>`),
    ...scarce.slice(0, MOST_LISTED).map((one) => html`<li class="scarce">
      <span><b>${one.name}</b> has only ${counted(one.count, "image")}.</span>${findMore(one.name)}
    </li>`),
  ].filter(Boolean);
  return hasModel() && steps.length > 0 && html`<section class="box"><h2>What to label next</h2><ul id="next">${steps}</ul></section>`;
}

const Trial = () => hasModel() && html`<section id="trial" class="box">
  <h2>Try it on a new photograph</h2>
  <div class="row">
    <${FileButton} accept="image/*" takes=${([file]) => tryFile(file)}>Choose one<//>
    <${Button} does=${() => openCamera("try")}>Take one<//>
  </div>
</section>`;

function Export() {
  const { export: job, revision, questions } = state.status;
  const whyNot = !summary().exported_columns.length && `A model needs ${isTags() ? "a tag" : "two classes"}.`;
  const isOfTable = questions.some(({ name }) => name === job.subject);
  return html`<${ExportPanel} job=${job} revision=${isOfTable ? revision : null} whyNot=${whyNot} offline=${state.offline}
    onExport=${() => act(startExport)} onShrink=${(size) => act(() => startShrinking(size))} />`;
}
