// Puts answers and numbers into words.

export const number = (count) => count.toLocaleString("en");
export const counted = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;
export const percent = (share) => `${(100 * share).toFixed(1)}%`;
const rounded = (value) => (Math.abs(value) >= 1000 ? value.toFixed(0) : `${+value.toPrecision(4)}`);
const sentence = (text) => text[0].toUpperCase() + text.slice(1) + (text.endsWith(".") ? "" : ".");

// It claims no more than the held-out images can show, as keras_attr/reporting/confidence.py does.
export function chance(probability, { least, most }) {
  if (100 * probability > most) return `over ${most}%`;
  return 100 * probability < least ? `under ${least}%` : `${Math.round(100 * probability)}%`;
}

export function whyNoSurer({ held_out, most }) {
  const tested = held_out ? `was tested on ${counted(held_out, "image")}` : "has not been tested";
  return `This model ${tested}, so it claims no more than “over ${most}%”.`;
}

// The classes that were found, each with its colour and its count or share.
export function thingsIn({ counts, areas }, { classes, colours }) {
  const amounts = counts ?? areas;
  return classes
    .map((name, at) => ({ name, colour: colours[at], amount: amounts[name] }))
    .filter(({ colour, amount }) => colour && amount);
}

// The decision, the reason for it, and a title for the probabilities.
export function wordsFor(outcome, { prediction, model }, wording) {
  if (outcome === "waiting") return ["Waiting…"];
  if (outcome === "stopped") return ["Not asked"];
  if (outcome === "failed") return ["No answer", sentence(prediction.error)];
  if (outcome === "unknown") {
    const why = "This is unlike the images that the model learned from. A person should look.";
    return ["Unknown", why, prediction.labels.length ? "Guesses, not to be trusted" : undefined];
  }
  if (prediction.size) {
    const total = thingsIn(prediction, model).reduce((sum, { amount }) => sum + amount, 0);
    if (!total) return ["Nothing found"];
    return [prediction.counts ? `${number(total)} found` : `${percent(total)} of the image`];
  }
  if (!prediction.labels.length) {
    return wording.map((line) => line.replace(/{(\w+)}/g, (_, name) => rounded(prediction[name])));
  }
  const { labels, probabilities, present, answers, defect } = prediction;
  const hasDefects = typeof defect === "boolean";
  const top = hasDefects ? [defect ? "Defect" : "Good"] : labels.slice(0, 1);
  const names = answers ? Object.values(answers) : (present ?? top);
  const answer = names.join(", ") || "No tags";
  if (outcome === "review") {
    const why = `The model is not sure enough, so a person should look. Its best guess is: ${answer}.`;
    return ["For review", why, "Probabilities"];
  }
  if (hasDefects) {
    const score = prediction.defect_score.toFixed(2);
    // The kinds that were taught share the probability of a defect.
    const isNamed = defect && !["good", "defect"].includes(labels[1]) && probabilities[1] > probabilities[0] / 2;
    const title = isNamed ? `${answer}: ${labels[1]}` : answer;
    return [title, `Its score is ${score}. A score over 1 counts as a defect.`];
  }
  const sure = `The model is ${chance(probabilities[0], model.confidence)} sure.`;
  return [answer, answers || present ? "" : sure, "Probabilities"];
}
