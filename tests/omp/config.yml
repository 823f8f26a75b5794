# omp's settings in the tests. With these it talks to nothing but the scripted model.
modelRoles:
  default: mock/m1
startup:
  checkUpdate: false
  setupWizard: false
marketplace:
  autoUpdate: "off"
dev:
  autoqa: false
power:
  sleepPrevention: "off"
retry:
  enabled: false
# Each of these would probe a local port or fetch a catalog, key or no key.
disabledProviders:
  [
    abliteration,
    aiand,
    aimlapi,
    alibaba-coding-plan,
    alibaba-token-plan,
    amazon-bedrock,
    anthropic,
    apple,
    azure,
    baseten,
    bedrock-mantle,
    cerebras,
    charm-hyper,
    cline-pass,
    cloudflare-ai-gateway,
    commandcode,
    coreweave,
    cursor,
    deepinfra,
    deepseek,
    devin,
    firepass,
    fireworks,
    github-copilot,
    gitlab-duo-agent,
    gmi-cloud,
    google,
    google-vertex,
    groq,
    huggingface,
    kilo,
    kimi-code,
    litellm,
    llama.cpp,
    lm-studio,
    meta,
    minimax,
    minimax-cn,
    minimax-code,
    minimax-code-cn,
    mistral,
    moonshot,
    muse-code,
    nanogpt,
    novita,
    nvidia,
    ollama,
    ollama-cloud,
    openai,
    opencode-go,
    opencode-zen,
    openrouter,
    qianfan,
    qwen-portal,
    sakana,
    siliconflow,
    siliconflow-cn,
    synthetic,
    together,
    umans,
    venice,
    vercel-ai-gateway,
    vllm,
    wafer-serverless,
    xai,
    xai-oauth,
    xiaomi,
    xiaomi-token-plan-ams,
    xiaomi-token-plan-cn,
    xiaomi-token-plan-sgp,
    yolo-auto,
    zai,
    zenmux,
    zhipu-coding-plan,
  ]
