// How good the model is, what would help it, and its export.

import { startExport, startShrinking } from "./label.actions.js";
import { openCamera, tryFile } from "./label.adding.js";
import { ExportPanel } from "./label.export.js";
import { Button, FileButton, html } from "./label.parts.js";
import { openShelf } from "./label.shelves.js";
import { act, counted, state, summary } from "./label.state.js";

const FEW_IMAGES = 5;
const MOST_LISTED = 3;

export const ModelPanel = () => html`<div id="model"><${Estimate} /><${Next} /><${Trial} /><${Export} /></div>`;
const hasModel = () => state.insight.checks !== undefined;

const WHAT_A_MODEL_NEEDS = {
  classes: "Label images of two classes.",
  tags: "Confirm four images, with and without a tag.",
  numbers: "Give four images their numbers.",
  defects: "Mark five images as good.",
};
const short = (number) => number.toLocaleString("en", { maximumSignificantDigits: 3 });
const likely = ({ low, high }, unit = "") => `likely between ${Math.round(low)}${unit} and ${Math.round(high)}${unit}`;

// For each kind of question: the figure, and what it means. `source` names the images that were scored.
const WORDING = {
  classes: (one, source) => [`About ${Math.round(one.value)}% right`, `It is ${likely(one, "%")}, going by ${source}.`],
  tags: (one, source) => [
    `About ${Math.round(one.value)} out of 100`,
    `It is ${likely(one)}, going by ${source}. This score, the F-measure, falls with each missed or wrong tag.`,
  ],
  numbers: ({ value, low, high, trivial }, source) => [
    `Off by about ${short(value)}`,
    `Its average error is likely between ${short(low)} and ${short(high)}, going by ${source}. A guess that ignores the image is off by ${short(trivial)}.`,
  ],
  defects({ found, false_alarms: alarms }) {
    const isWhole = state.insight.is_cross_validated;
    const count = ({ value, images }) => Math.round((value * images) / 100);
    const ofDefects = found
      ? `That is among the ${isWhole ? "images, each held out in turn" : "spot checks"}, so the share that it finds is ${likely(found, "%")}.`
      : `No ${isWhole ? "image" : "spot check"} is defective, so it is not known how many defects it finds.`;
    const flagged = alarms && (isWhole
      ? `It should flag about ${Math.round(alarms.value)}% of good images by mistake, ${likely(alarms, "%")}.`
      : `It flagged ${count(alarms)} of ${counted(alarms.images, "good spot check")} by mistake, so that share is ${likely(alarms, "%")}.`);
    return [found ? `Found ${count(found)} of ${counted(found.images, "defect")}` : "No defect to test on", `${ofDefects} ${flagged ?? ""}`];
  },
};

function estimateWords() {
  const { estimate, checks, fewest_checks: fewest, is_cross_validated: isWhole, is_learning: isLearning, error, basis } = state.insight;
  if (error) return ["No estimate", error];
  if (!basis) return ["Not worked out yet", ""];
  if (!hasModel()) return ["No model yet", WHAT_A_MODEL_NEEDS[summary().kind]];
  if (estimate) {
    const source = isWhole ? `${counted(estimate.images ?? 0, "image")}, each held out in turn` : counted(checks, "spot check");
    return WORDING[summary().kind](estimate, source);
  }
  if (isWhole || checks >= fewest) return ["No estimate yet", isLearning ? "" : "It needs more labelled images of each kind."];
  return ["No estimate yet", `An estimate needs ${fewest} spot checks, and ${checks} can be used so far. They appear under Label once 24 images have labels.`];
}

function Estimate() {
  const [figure, note] = estimateWords();
  return html`<section class="box">
    <h2>How good the model is</h2>
    <p id="estimate">${figure}</p>
    <p id="estimate-note" class="soft">${note}</p>
    ${state.insight.is_learning && html`<p id="learning" class="soft">It is still learning from your latest answers. You can go on labelling.</p>`}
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
  const isOfTable = questions.some(({ name }) => name === job.subject);
  return html`<${ExportPanel} job=${job} revision=${isOfTable ? revision : null} whyNot=${summary().why_no_export} offline=${state.offline}
    onExport=${() => act(startExport)} onShrink=${(size) => act(() => startShrinking(size))} />`;
}
