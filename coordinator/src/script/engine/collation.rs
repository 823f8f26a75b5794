//! `String.prototype.localeCompare`, in the order of the Unicode Collation Algorithm.

use std::cell::RefCell;

use icu_collator::options::{AlternateHandling, CaseLevel, CollatorOptions, Strength};
use icu_collator::preferences::{CollationCaseFirst, CollationNumericOrdering};
use icu_collator::{CollatorBorrowed, CollatorPreferences};
use icu_locale_core::Locale;
use rquickjs::function::{Opt, This};
use rquickjs::{Coerced, Ctx, Exception, Result, Value};

use super::globals::Natives;
use super::values;

/// The arguments of a comparison, other than its two strings.
#[derive(Default, PartialEq)]
struct Order {
    locale: Option<String>,
    sensitivity: Option<String>,
    case_first: Option<String>,
    numeric: Option<bool>,
    ignore_punctuation: Option<bool>,
}

pub(super) fn define<'js>(natives: &Natives<'js>) -> Result<()> {
    // A sort compares many times in one order.
    let latest = RefCell::new(None::<(Order, CollatorBorrowed<'static>)>);
    let compare = move |ctx: Ctx<'js>,
                        left: This<Value<'js>>,
                        right: Opt<Value<'js>>,
                        locales: Opt<Value<'js>>,
                        options: Opt<Value<'js>>| {
        if values::is_absent(&left) {
            return Err(Exception::throw_type(&ctx, "localeCompare was called on null or undefined"));
        }
        let left = values::coerce(&left)?;
        let right = right.0.map_or_else(|| Ok("undefined".to_owned()), |right| values::coerce(&right))?;
        let order = Order::read(locales.0, options.0)?;
        let collator = match latest.take() {
            Some((known, collator)) if known == order => collator,
            _ => order.collator().map_err(|problem| Exception::throw_range(&ctx, &problem))?,
        };
        let ordering = collator.compare(&left, &right) as i32;
        latest.replace(Some((order, collator)));
        Ok(ordering)
    };
    natives.define("localeCompare", compare)
}

impl Order {
    fn read(locales: Option<Value>, options: Option<Value>) -> Result<Self> {
        let text =
            |value: Option<Value>| value.filter(|it| !it.is_undefined()).map(|it| values::coerce(&it)).transpose();
        // A list of locales becomes its items joined by commas, and the first is the one preferred.
        let locale = text(locales)?.and_then(|list| list.split(',').find(|it| !it.is_empty()).map(str::to_owned));
        let Some(options) = options.and_then(Value::into_object) else { return Ok(Self { locale, ..Self::default() }) };
        let flag = |key| Result::Ok(options.get::<_, Option<Coerced<bool>>>(key)?.map(|flag| flag.0));
        Ok(Self {
            locale,
            sensitivity: text(options.get("sensitivity")?)?,
            case_first: text(options.get("caseFirst")?)?,
            numeric: flag("numeric")?,
            ignore_punctuation: flag("ignorePunctuation")?,
        })
    }

    fn collator(&self) -> std::result::Result<CollatorBorrowed<'static>, String> {
        let tag = self.locale.as_deref().unwrap_or("en");
        let locale: Locale = tag.parse().map_err(|_| format!("{tag:?} is not a locale such as \"en-US\""))?;
        let mut preferences = CollatorPreferences::from(&locale);
        if let Some(numeric) = self.numeric {
            preferences.numeric_ordering =
                Some(if numeric { CollationNumericOrdering::True } else { CollationNumericOrdering::False });
        }
        preferences.case_first = match self.case_first.as_deref() {
            None => preferences.case_first,
            Some("upper") => Some(CollationCaseFirst::Upper),
            Some("lower") => Some(CollationCaseFirst::Lower),
            Some("false") => Some(CollationCaseFirst::False),
            Some(other) => return Err(format!("caseFirst must be upper, lower or false, not {other:?}")),
        };
        let mut options = CollatorOptions::default();
        (options.strength, options.case_level) = match self.sensitivity.as_deref() {
            None | Some("variant") => (Some(Strength::Tertiary), None),
            Some("base") => (Some(Strength::Primary), None),
            Some("accent") => (Some(Strength::Secondary), None),
            Some("case") => (Some(Strength::Primary), Some(CaseLevel::On)),
            Some(other) => return Err(format!("sensitivity must be base, accent, case or variant, not {other:?}")),
        };
        options.alternate_handling = self
            .ignore_punctuation
            .map(|ignore| if ignore { AlternateHandling::Shifted } else { AlternateHandling::NonIgnorable });
        CollatorBorrowed::try_new(preferences, options).map_err(|error| error.to_string())
    }
}
