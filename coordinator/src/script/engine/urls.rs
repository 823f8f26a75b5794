//! The parsing behind `URL` and `URLSearchParams`.

use rquickjs::{Ctx, Object, Result, Value};
use url::{Url, form_urlencoded, quirks};

use super::globals::Natives;
use super::values;

pub(super) fn define<'js>(natives: &Natives<'js>) -> Result<()> {
    natives.define("parseUrl", |ctx: Ctx<'js>, input: Value<'js>, base: Value<'js>| {
        let input = values::coerce(&input)?;
        let url = match base.is_undefined() {
            true => Url::parse(&input),
            false => Url::parse(&values::coerce(&base)?).and_then(|base| base.join(&input)),
        };
        url.ok().map(|url| parts(ctx, &url)).transpose()
    })?;
    natives.define("changeUrl", |ctx: Ctx<'js>, href: String, part: String, value: Value<'js>| {
        let value = values::coerce(&value)?;
        Url::parse(&href).ok().map(|url| parts(ctx, &change(url, &part, &value))).transpose()
    })?;
    natives.define("decodeQuery", |query: Value<'js>| {
        let query = values::coerce(&query)?;
        let pairs = form_urlencoded::parse(query.as_bytes()).into_owned();
        Result::Ok(pairs.map(|(name, value)| vec![name, value]).collect::<Vec<_>>())
    })?;
    natives.define("encodeQueryPart", |text: Value<'js>| {
        Result::Ok(form_urlencoded::byte_serialize(values::coerce(&text)?.as_bytes()).collect::<String>())
    })
}

fn parts<'js>(ctx: Ctx<'js>, url: &Url) -> Result<Object<'js>> {
    let parts = Object::new_proto(ctx, None)?;
    for (name, value) in [
        ("href", quirks::href(url)),
        ("origin", &quirks::origin(url)),
        ("protocol", quirks::protocol(url)),
        ("username", quirks::username(url)),
        ("password", quirks::password(url)),
        ("host", quirks::host(url)),
        ("hostname", quirks::hostname(url)),
        ("port", quirks::port(url)),
        ("pathname", quirks::pathname(url)),
        ("search", quirks::search(url)),
        ("hash", quirks::hash(url)),
    ] {
        parts.set(name, value)?;
    }
    Ok(parts)
}

fn change(mut url: Url, part: &str, value: &str) -> Url {
    // The URL standard has a setter ignore a value that does not fit.
    match part {
        "protocol" => _ = quirks::set_protocol(&mut url, value),
        "username" => _ = quirks::set_username(&mut url, value),
        "password" => _ = quirks::set_password(&mut url, value),
        "host" => _ = quirks::set_host(&mut url, value),
        "hostname" => _ = quirks::set_hostname(&mut url, value),
        "port" => _ = quirks::set_port(&mut url, value),
        "pathname" => quirks::set_pathname(&mut url, value),
        "search" => quirks::set_search(&mut url, value),
        "hash" => quirks::set_hash(&mut url, value),
        _ => {}
    }
    url
}
