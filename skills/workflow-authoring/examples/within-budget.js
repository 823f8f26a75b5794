export const meta = {
  name: "within-budget",
  description: "Work down a list in batches, and stop while there are tokens left to report",
};

const BATCH = 4;

export default async function (args) {
  const areas = args?.areas ?? ["authentication", "storage", "networking", "configuration", "logging", "packaging"];
  const reviews = [];
  let dearestBatch = 0;

  // Without --token-budget, remaining() is Infinity, so the list must bound the loop too.
  // Stopping with two batches' worth in hand allows for one that costs more than any before it.
  for (let next = 0; next < areas.length && budget.remaining() > 2 * dearestBatch; next += BATCH) {
    const before = budget.spent();
    const batch = await pipeline(areas.slice(next, next + BATCH), async (area) => {
      const prompt = `Name the three largest risks in one area of this project, citing files.\n\nThe area: ${area}`;
      const risks = await agent(prompt, { label: area, readOnly: true });
      return risks ? { area, risks } : null;
    });
    reviews.push(...batch.filter((review) => review !== null));
    dearestBatch = Math.max(dearestBatch, budget.spent() - before);
  }

  if (reviews.length === 0) throw new Error("No area was reviewed.");
  const covered = new Set(reviews.map((review) => review.area));
  return { reviews, notCovered: areas.filter((area) => !covered.has(area)) };
}
