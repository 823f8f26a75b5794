export const meta = {
  name: "search-until-dry",
  description: "Keep searching for places in the code until two rounds in a row find nothing new",
};

const MAX_ROUNDS = 8;

const PLACES = {
  type: "object",
  properties: {
    places: {
      type: "array",
      items: {
        type: "object",
        properties: { file: { type: "string" }, line: { type: "integer" }, note: { type: "string" } },
        required: ["file", "line", "note"],
      },
    },
  },
  required: ["places"],
};

// Two agents word one finding differently, so the key leaves the wording out.
const key = (place) => `${place.file}:${place.line}`;

export default async function (args) {
  const wanted = (typeof args === "string" ? args : args?.wanted) ?? "errors that are caught and then ignored";
  const seen = new Set();
  let dryRounds = 0;
  let answered = false;

  const places = await loopUntilDry({
    key,
    maxRounds: MAX_ROUNDS,
    round: async (index) => {
      const found = await agent(
        `Search the code here for: ${wanted}\n\nLook where others have not. Already known: ${JSON.stringify([...seen])}`,
        { label: `round ${index + 1}`, schema: PLACES, readOnly: true },
      );
      const before = seen.size;
      for (const place of found?.places ?? []) seen.add(key(place));
      // The loop also ends on failed rounds, a budget or maxRounds. None of those shows that nothing is left.
      dryRounds = found && seen.size === before ? dryRounds + 1 : 0;
      answered ||= found !== null;
      return found?.places;
    },
  });

  if (!answered) throw new Error("No round of the search finished.");
  return { places, exhausted: dryRounds >= 2 };
}
