//! What is known about a model: its prices, its limits and the effort that it takes.

use convoke_proto::{Effort, ModelPrice, Usage};

use super::ModelConfig;

const TABLE: &str = include_str!("models.txt");

/// US dollars per million tokens.
#[derive(Clone, Copy, Debug)]
pub(super) struct Prices {
    pub(super) input: f64,
    pub(super) output: f64,
    pub(super) cache_read: Option<f64>,
    pub(super) cache_write: Option<f64>,
}

impl Prices {
    fn parse(column: &str) -> Option<Self> {
        let mut prices = column.split('/').map(|price| price.parse().ok());
        let mut next = || prices.next().flatten();
        Some(Self { input: next()?, output: next()?, cache_read: next(), cache_write: next() })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Reasoning {
    /// Effort is sent as it was asked for.
    #[default]
    Unknown,
    Never,
    /// It takes a number of tokens to think with.
    Budget,
    /// It takes these levels, from least to most.
    Levels(&'static str),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ModelFacts {
    pub(super) prices: Option<Prices>,
    /// The prices for a prompt of more than this many tokens.
    long_prompt: Option<(u64, Prices)>,
    pub context_window: Option<u64>,
    /// The `context_window` that the user set, which Ollama is asked to run with.
    pub chosen_window: Option<u64>,
    pub max_output: Option<u32>,
    output_capped: bool,
    pub reasoning: Reasoning,
}

/// Each row's provider, id and remaining columns.
fn rows() -> impl Iterator<Item = (&'static str, &'static str, &'static str)> {
    TABLE.lines().filter(|line| !line.starts_with('#')).filter_map(|line| {
        let (provider, rest) = line.split_once(' ')?;
        let (id, columns) = rest.trim_start().split_once(' ')?;
        Some((provider, id, columns))
    })
}

pub(super) fn ids_of(provider: &str) -> impl Iterator<Item = &'static str> {
    rows().filter(move |row| row.0 == provider).map(|row| row.1)
}

impl ModelFacts {
    /// A model keeps its limits behind another provider, such as a gateway, but not its prices.
    pub(super) fn built_in(provider: &str, id: &str) -> Self {
        let Some((maker, _, columns)) = rows().find(|row| row.1 == id) else { return Self::default() };
        let facts = Self::parse(columns).expect("a test reads every row of the model table");
        if maker == provider { facts } else { Self { prices: None, long_prompt: None, ..facts } }
    }

    fn parse(columns: &'static str) -> Option<Self> {
        let mut columns = columns.split_whitespace();
        Some(Self {
            context_window: Some(columns.next()?.parse().ok()?),
            max_output: Some(columns.next()?.parse().ok()?),
            chosen_window: None,
            output_capped: false,
            prices: Some(Prices::parse(columns.next()?)?),
            long_prompt: match columns.next()?.split_once(':') {
                Some((above, prices)) => Some((above.parse().ok()?, Prices::parse(prices)?)),
                None => None,
            },
            reasoning: match columns.next()? {
                "any" => Reasoning::Unknown,
                "none" => Reasoning::Never,
                "budget" => Reasoning::Budget,
                levels => Reasoning::Levels(levels),
            },
        })
    }

    /// Applies a user's table, or says what is wrong with it.
    pub(super) fn overridden(mut self, config: &ModelConfig) -> Result<Self, String> {
        let &ModelConfig { input, output, cache_read, cache_write, context_window, max_output } = config;
        let given = [("input", input), ("output", output), ("cache_read", cache_read), ("cache_write", cache_write)];
        if let Some((key, _)) = given.iter().find(|(_, price)| price.is_some_and(|it| !it.is_finite() || it < 0.0)) {
            return Err(format!("{key} must be a price of 0 or more, in US dollars per million tokens"));
        }
        if given.iter().any(|(_, price)| price.is_some()) {
            let known = self.prices;
            let missing = |key| format!("{key} is missing: a model with no built-in price needs both input and output");
            self.prices = Some(Prices {
                input: input.or(known.map(|it| it.input)).ok_or_else(|| missing("input"))?,
                output: output.or(known.map(|it| it.output)).ok_or_else(|| missing("output"))?,
                cache_read: cache_read.or(known.and_then(|it| it.cache_read)),
                cache_write: cache_write.or(known.and_then(|it| it.cache_write)),
            });
            self.long_prompt = None;
        }
        self.chosen_window = context_window.map(u64::from);
        self.context_window = self.chosen_window.or(self.context_window);
        self.max_output = max_output.map(u32::from).or(self.max_output);
        self.output_capped = max_output.is_some();
        Ok(self)
    }

    pub(super) fn price(&self) -> Option<ModelPrice> {
        self.prices.map(|Prices { input, output, .. }| ModelPrice { input, output })
    }

    /// `max_output` if the user set it, in which case it is sent even to an API that does not ask for one.
    pub(crate) fn output_cap(&self) -> Option<u32> {
        self.max_output.filter(|_| self.output_capped)
    }

    /// The cost of one request, in US dollars.
    pub(crate) fn cost(&self, usage: &Usage) -> Option<f64> {
        let prompt = usage.total().saturating_sub(usage.output);
        let prices = self.long_prompt.filter(|(above, _)| prompt > *above).map(|(_, it)| it).or(self.prices)?;
        let per_million = usage.input as f64 * prices.input
            + usage.output as f64 * prices.output
            + usage.cache_read as f64 * prices.cache_read.unwrap_or(prices.input)
            + usage.cache_write as f64 * prices.cache_write.unwrap_or(prices.input);
        Some(per_million / 1e6)
    }

    /// The least level that the model takes from `asked` upwards, or else its highest. `None` sends no setting.
    pub(crate) fn effort(&self, asked: Effort) -> Option<Effort> {
        match self.reasoning {
            _ if asked == Effort::Unspecified => None,
            Reasoning::Never => None,
            Reasoning::Unknown | Reasoning::Budget => Some(asked),
            Reasoning::Levels(levels) => {
                let mut levels = levels.split(',').filter_map(Effort::from_name);
                levels.clone().find(|level| *level >= asked).or_else(|| levels.next_back())
            }
        }
    }
}
