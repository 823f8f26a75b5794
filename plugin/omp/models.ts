// omp's models as Convoke wants to hear of them. Convoke decides which it can call by itself.

import type { ExtensionAPI, ExtensionContext } from "@oh-my-pi/pi-coding-agent";

type Model = NonNullable<ExtensionContext["model"]>;

/** What omp gives as the key of a server that wants none. */
const NO_KEY = "N/A";
/** A key may come from a command, such as a password manager's, that waits for a person. */
const OTHER_KEYS_MS = 3_000;

export async function hostModels(pi: ExtensionAPI, ctx: ExtensionContext, keys: boolean): Promise<object> {
  const current = ctx.models.current();
  const groups = Map.groupBy(ctx.models.list(), (model) => model.provider);
  const providers = [...groups].map(async ([name, models]) => {
    const asked = keys ? login(ctx, models[0] as Model).catch(() => null) : null;
    const late = new Promise((resolve) => setTimeout(resolve, OTHER_KEYS_MS, null).unref());
    return {
      name,
      login: await (name === current?.provider ? asked : Promise.race([asked, late])),
      models: models.map(describe),
    };
  });
  return {
    runner: "omp",
    current: current && `${current.provider}/${current.id}`,
    effort: pi.getThinkingLevel(),
    providers: await Promise.all(providers),
  };
}

async function login(ctx: ExtensionContext, model: Model): Promise<{ key?: string } | null> {
  if (ctx.modelRegistry.isUsingOAuth(model)) return null;
  const key = await ctx.modelRegistry.getApiKey(model);
  return key === undefined ? null : { key: key === NO_KEY ? undefined : key };
}

function describe(model: Model): object {
  const { id, api, baseUrl, cost, headers, resolveHeaders, transport, isOAuth, requestModelId } = model;
  return {
    id,
    api,
    baseUrl,
    isSpecial: Boolean(
      Object.keys(headers ?? {}).length || resolveHeaders || transport || isOAuth || (requestModelId ?? id) !== id,
    ),
    efforts: model.thinking?.efforts ?? [],
    prices: [cost.input, cost.output, cost.cacheRead, cost.cacheWrite].map((price) => Math.max(price || 0, 0)),
    contextWindow: Math.floor(model.contextWindow ?? 0),
    maxOutput: Math.floor(model.maxTokens ?? 0),
  };
}
