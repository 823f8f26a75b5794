//! `web_fetch`: a public page, as text.

use std::time::Duration;

use reqwest::{Response, header};
use url::{Host, Url};

use super::{MOST_BYTES, Web, cause, page, parse_url, read_capped};
use crate::{
    text::clip,
    tools::{Arguments, Reply, output},
};

const MOST_REDIRECTS: usize = 10;
const READING_TIME: Duration = Duration::from_secs(30);

impl Web {
    pub(in crate::tools) async fn fetch(&self, arguments: &Arguments) -> Reply {
        let (url, offset) = (parse_url(arguments.text("url")?)?, arguments.count("offset")?);
        let response = self.follow(url).await?;
        let (url, status) = (response.url().clone(), response.status());
        let content_type = header_of(&response, header::CONTENT_TYPE).unwrap_or_default().to_lowercase();
        let (body, is_whole) = read_capped(response).await?;

        let heading = format!("{} ({status})", clip(url.as_str(), 500));
        let text = page::readable_within(READING_TIME, body, content_type, url).await;
        if !status.is_success() {
            return Err(format!("{heading}\n\n{}", clip(&text.unwrap_or_default(), 2000)));
        }
        let cut =
            if is_whole { String::new() } else { format!("\n[Only its first {} MiB were read.]", MOST_BYTES >> 20) };
        Ok(format!("{heading}{cut}\n\n{}", output::page(&text?, offset)))
    }

    async fn follow(&self, mut url: Url) -> Result<Response, String> {
        // A proxy looks names up for itself, out of the guard's sight, so one in the environment is not used.
        let client = self.fetcher.get(|client| match self.proxy.clone() {
            Some(proxy) => client.proxy(proxy),
            None => client.no_proxy().dns_resolver(self.guard.clone()),
        })?;
        for _ in 0..=MOST_REDIRECTS {
            self.guard.check(&url)?;
            if let (Some(_), Some(Host::Domain(name))) = (&self.proxy, url.host()) {
                self.guard.look_up(name).await?;
            }
            let request = client.get(url.clone()).header(header::ACCEPT, "text/markdown, text/html;q=0.9, */*;q=0.8");
            let response = request.send().await.map_err(cause)?;
            match header_of(&response, header::LOCATION).filter(|_| response.status().is_redirection()) {
                Some(next) => {
                    url = url.join(&next).map_err(|error| format!("it redirects to a bad address: {error}"))?
                }
                None => return Ok(response),
            }
        }
        Err(format!("it redirects more than {MOST_REDIRECTS} times"))
    }
}

fn header_of(response: &Response, name: header::HeaderName) -> Option<String> {
    Some(String::from_utf8_lossy(response.headers().get(name)?.as_bytes()).into_owned())
}
