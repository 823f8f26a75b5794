//! One streamed request to a model: on genai, except to Ollama.

mod decode;
mod encode;
mod fault;
#[cfg(test)]
mod fault_tests;
mod identity;
mod ollama;
mod replay;
mod settings;

use std::{
    error::Error as StdError,
    net::IpAddr,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use convoke_proto::{Effort, Image, Reply, ToolResult, Usage};
use futures::{FutureExt, StreamExt};
use genai::{
    Headers, ModelIden, ServiceTarget,
    adapter::AdapterKind,
    chat::{ChatOptions, ChatRequest, Tool},
    resolver::{AuthData, Endpoint},
    webc::StreamTimeout,
};
use reqwest::{Url, redirect};

use self::{decode::Draft, identity::Identity};
pub(crate) use self::{
    fault::{Fault, FaultKind, LONGEST_WAIT},
    replay::refusal,
};
use crate::{
    providers::{Api, ModelFacts, Provider, is_openai},
    sync::locked,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub(crate) enum Message<'a> {
    User(&'a str),
    Reply(&'a Reply),
    Result(&'a ToolResult),
}

impl<'a> Message<'a> {
    pub(crate) fn image(self) -> Option<&'a Image> {
        if let Self::Result(result) = self { result.image.as_ref() } else { None }
    }
}

pub(crate) struct Request<'a> {
    pub model_id: &'a str,
    pub facts: &'a ModelFacts,
    pub effort: Effort,
    pub system: &'a str,
    pub tools: &'a [Tool],
    pub messages: Vec<Message<'a>>,
    /// The first message is the same for many agents, so it is worth a cache marker of its own.
    pub shared_opening: bool,
    /// An estimate of the request's size.
    pub tokens: u64,
    /// How long the provider may send nothing.
    pub stall: Duration,
}

/// What a request has cost so far.
#[derive(Clone, Copy)]
pub(crate) struct Spent {
    pub usage: Usage,
    /// The provider's own figure, in US dollars.
    pub billed: Option<f64>,
}

/// A reply as it arrives. It outlives its request, so that one that is dropped midway can still be accounted for.
#[derive(Clone)]
pub(crate) struct Reading(Arc<Mutex<Draft>>);

impl Reading {
    /// Absent if the provider has reported no usage.
    pub(crate) fn spent(&self) -> Option<Spent> {
        self.draft().spent()
    }

    pub(crate) fn identity(&self) -> Identity {
        self.draft().identity.clone()
    }

    fn draft(&self) -> MutexGuard<'_, Draft> {
        locked(&self.0)
    }
}

/// The connections to one provider.
pub(crate) struct Client {
    genai: genai::Client,
    http: reqwest::Client,
    provider: Provider,
    base_url: Url,
}

impl Client {
    pub(crate) fn new(provider: &Provider) -> Result<Self, String> {
        let base_url = provider.base_url.clone()?;
        // A redirect could carry the key to another host.
        let mut http = reqwest::Client::builder()
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .user_agent(concat!("convoke/", env!("CARGO_PKG_VERSION")));
        if base_url.scheme() == "http" {
            http = http.tls_certs_only([]);
        }
        if is_loopback(&base_url) {
            http = http.no_proxy();
        }
        let http = http.build().map_err(|error| causes(&error))?;
        let genai = genai::Client::builder().with_reqwest(http.clone()).build().map_err(|error| error.to_string())?;
        Ok(Self { genai, http, provider: provider.clone(), base_url })
    }

    /// Encodes `request` now, and sends it when the future is awaited.
    pub(crate) fn send<'a>(
        &'a self,
        request: &Request,
    ) -> (Reading, impl Future<Output = Result<Reply, Fault>> + use<'a>) {
        let (api, stall, cap) = (self.provider.api, request.stall, request.facts.output_cap());
        let reading = Reading(Arc::new(Mutex::new(Draft::new(api))));
        let (url, headers) = (endpoint(api, &self.base_url, request.model_id), self.headers());
        let streaming = match adapter(api) {
            Some(adapter) => {
                let mut options = settings::options(&self.provider, is_openai(&self.base_url), request);
                let chat = encode::chat_request(api, request, &mut options);
                // genai reads namespaces, efforts and cache policies out of a model's name. So it is given a neutral
                // one, and the real id reaches the provider untouched in the body or the address.
                let target = ServiceTarget {
                    endpoint: Endpoint::from_owned(self.base_url.as_str()),
                    auth: AuthData::RequestOverride { url: url.into(), headers: Headers::from(headers) },
                    model: ModelIden::new(adapter, "model"),
                };
                self.stream(target, chat, options, reading.clone(), stall).left_future()
            }
            None => {
                let post = self.http.post(url).json(&ollama::body(request));
                let post = headers.into_iter().fold(post, |post, (name, value)| post.header(name, value));
                ollama::stream(post, reading.clone(), stall).right_future()
            }
        };
        let read = reading.clone();
        let reply = async move {
            let broken = streaming.await.err();
            let mut reply = read.draft().finish(broken, cap);
            if let Err(fault) = &mut reply {
                fault.redact(self.provider.key.as_deref());
            }
            reply
        };
        (reading, reply)
    }

    async fn stream(
        &self,
        target: ServiceTarget,
        chat: ChatRequest,
        options: ChatOptions,
        reading: Reading,
        stall: Duration,
    ) -> Result<(), Fault> {
        let writer = reading.clone();
        let options = options
            .with_stream_header_timeout(stall)
            .with_stream_read_timeout(stall)
            .with_raw_frame_fn(move |_, frame| writer.draft().read_event(frame.event, frame.data));
        let opened = self.genai.exec_chat_stream(target, chat, Some(&options)).await;
        drop(options);
        let mut response = opened.map_err(|error| Fault::new(FaultKind::Rejected, error.to_string()))?;
        while !reading.draft().has_failed()
            && let Some(event) = response.stream.next().await
        {
            // Any other error is genai failing to read a frame, which the draft has read for itself.
            if let Err(genai::Error::WebStream { error, .. }) = event {
                return Err(transport_fault(error, stall));
            }
        }
        Ok(())
    }

    fn headers(&self) -> Vec<(&'static str, String)> {
        let api = self.provider.api;
        let key = self.provider.key.iter().map(|key| match api {
            Api::Anthropic => ("x-api-key", key.clone()),
            Api::Gemini => ("x-goog-api-key", key.clone()),
            _ => ("authorization", format!("Bearer {key}")),
        });
        let version = (api == Api::Anthropic).then(|| ("anthropic-version", "2023-06-01".to_owned()));
        key.chain(version).collect()
    }
}

fn adapter(api: Api) -> Option<AdapterKind> {
    match api {
        Api::OpenAiChat => Some(AdapterKind::OpenAI),
        Api::OpenAiResponses => Some(AdapterKind::OpenAIResp),
        Api::Anthropic => Some(AdapterKind::Anthropic),
        Api::Gemini => Some(AdapterKind::Gemini),
        Api::Ollama => None,
    }
}

/// Anthropic's, Google's and Ollama's own clients take an address without its last fixed part, and others take it with.
fn endpoint(api: Api, base_url: &Url, model_id: &str) -> Url {
    let last = base_url.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    let unless = |present: bool, segment: &'static str| (!present).then_some(segment);
    let mut url = base_url.clone();
    let mut path = url.path_segments_mut().expect("an http address has a path");
    path.pop_if_empty();
    match api {
        Api::OpenAiChat => path.extend(["chat", "completions"]),
        Api::OpenAiResponses => path.push("responses"),
        Api::Anthropic => path.extend(unless(last == "v1", "v1")).push("messages"),
        Api::Ollama => path.extend(unless(last == "api", "api")).push("chat"),
        Api::Gemini => {
            let method = format!("{}:streamGenerateContent", model_id.trim_start_matches("models/"));
            path.extend(unless(last.starts_with("v1"), "v1beta")).extend(["models", &method])
        }
    };
    drop(path);
    if api == Api::Gemini {
        url.query_pairs_mut().append_pair("alt", "sse");
    }
    url
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback() || ip.is_unspecified())
}

fn transport_fault(error: genai::BoxError, stall: Duration) -> Fault {
    if let Some(genai::Error::HttpError { status, headers, body, .. }) = error.downcast_ref() {
        return Fault::of_response(status.as_u16(), headers, body);
    }
    if error.is::<StreamTimeout>() {
        return silence(stall);
    }
    match error.downcast::<reqwest::Error>() {
        Ok(error) => {
            let kind = if error.is_builder() { FaultKind::Rejected } else { FaultKind::Transient };
            // The rest of an address may hold a secret.
            let origin = error.url().map(|url| format!(" ({})", url.origin().ascii_serialization()));
            Fault::new(kind, causes(&error.without_url()) + &origin.unwrap_or_default())
        }
        Err(error) => Fault::new(FaultKind::Transient, causes(&*error)),
    }
}

fn silence(stall: Duration) -> Fault {
    Fault::new(FaultKind::Transient, format!("nothing arrived for {}", humantime::format_duration(stall)))
}

fn causes(error: &(dyn StdError + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
