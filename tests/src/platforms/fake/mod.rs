//! What the fakes of hosted platforms share. Each fake is a [`Dialect`]: its API over one common [`World`].

mod call;
pub mod feed;
pub mod markup;
pub mod rest;
pub mod signing;
mod webhook;
mod world;

use std::{future::Future, sync::Arc};

use axum::{
    Router,
    extract::{DefaultBodyLimit, FromRequest, Request, State, WebSocketUpgrade, ws::WebSocket},
    response::{IntoResponse, Response},
};
pub use call::Call;
use serde_json::Value;
use tokio::sync::oneshot;
pub use webhook::{Intercepted, Posting};
pub use world::{Hindrance, Link, Post, Shared, World};

use super::{Fault, Features, Place, Platform, Say, Shown, User, async_trait};

pub const USERS: [User; 3] = [User::Alice, User::Bob, User::Robot];
pub const PLACES: [Place; 5] =
    [Place::Direct(User::Alice), Place::Direct(User::Bob), Place::Direct(User::Robot), Place::Group, Place::Thread];

impl Features {
    /// Text and files, which every hosted platform carries.
    pub const BASIC: Self = Self { media: true, ..Self::every(false) };
    pub const ALL: Self = Self::every(true);

    const fn every(has: bool) -> Self {
        Self {
            edits: has,
            threads: has,
            buttons: has,
            reactions: has,
            media: has,
            typing: has,
            history: has,
            replies: has,
            bots: has,
            backlog: has,
        }
    }
}

/// One platform's API, and the state that only it has.
pub trait Dialect: Default + Send + 'static {
    const NAME: &str;
    const FEATURES: Features;
    const GROUP: &str;
    const FAULTS_LACKED: &[Fault] = &[Fault::RejectFormatting, Fault::Conflict, Fault::MissingIntent];
    /// The path of the bot's webhook, if events are posted there. The config then gets `webhookPort` and `webhookUrl`.
    const WEBHOOK: Option<&str> = None;
    const HAS_MARKUP: bool = true;

    fn config(root: &str) -> Value;
    fn group_config(rule: Value) -> Value {
        serde_json::json!({ "groups": { Self::GROUP: rule } })
    }
    fn user_id(user: User) -> &'static str;
    /// Whether the bot would hear what is said now.
    fn hears(_: &World<Self>) -> bool {
        true
    }
    /// Returns the message's id.
    fn say(world: &mut World<Self>, user: User, place: Place, say: Say) -> String;
    /// Returns the key in [`World::notices`] under which the bot's answer will be.
    fn press(_: &mut World<Self>, _: User, _: &Post, _data: &str) -> String {
        panic!("cards on {} have no buttons", Self::NAME);
    }
    fn react(_: &mut World<Self>, _: User, _message: &str, _emoji: &str) {
        panic!("cards on {} are not answered with reactions", Self::NAME);
    }
    fn answer(shared: &Shared<Self>, call: Call) -> impl Future<Output = Response> + Send;
    /// Serves a WebSocket, which a platform that has none closes.
    fn converse(_: &Shared<Self>, _uri: String, _: WebSocket) -> impl Future<Output = ()> + Send {
        async {}
    }
    /// What the platform does unasked, for as long as it runs.
    fn run(_: &Shared<Self>) -> impl Future<Output = ()> + Send {
        std::future::pending()
    }
    /// The request that carries `event` to the webhook.
    fn sign(_: &World<Self>, event: &Value) -> Posting {
        Posting::json(event)
    }
    /// Requests for `event` that the platform did not make, each with what is wrong with it.
    fn forge(_: &World<Self>, _event: &Value) -> Vec<(&'static str, Posting)> {
        Vec::new()
    }
    /// Reads the body of the webhook's 2xx.
    fn acknowledged(_: &mut World<Self>, _event: &Value, _answer: &str) {}
}

pub struct Fake<D> {
    pub(super) shared: Arc<Shared<D>>,
    /// The server has a thread of its own, so that a test that blocks does not stall it. It ends with the last clone.
    stop: Arc<oneshot::Sender<()>>,
}

impl<D> Clone for Fake<D> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), stop: self.stop.clone() }
    }
}

impl<D: Dialect> Fake<D> {
    /// Waits until `seen` finds something, and panics if it never does.
    pub(super) async fn expect<T>(&self, what: &str, seen: impl FnMut(&mut World<D>) -> Option<T>) -> T {
        let found = tokio::time::timeout(std::time::Duration::from_secs(60), self.shared.until(seen)).await;
        found.unwrap_or_else(|_| panic!("{}: waited in vain for {what}; violations: {:?}", D::NAME, self.violations()))
    }

    /// Posts an event to the webhook as it is.
    pub fn deliver(&self, event: Value) {
        self.shared.change(|world| world.deliver(event));
    }

    /// The bot's reactions to anyone's message.
    pub fn reactions(&self, message: &str) -> Vec<String> {
        self.shared.change(|world| world.post(message).expect("no such message").shown.reactions.clone())
    }
}

async fn route<D: Dialect>(State(shared): State<Arc<Shared<D>>>, request: Request) -> Response {
    if !request.headers().contains_key("upgrade") {
        return match Call::read(request).await {
            Ok(call) => D::answer(&shared, call).await,
            Err(refusal) => {
                shared.change(|world| world.violations.push(format!("an unreadable request: {}", refusal.status())));
                refusal
            }
        };
    }
    let uri = request.uri().to_string();
    match WebSocketUpgrade::from_request(request, &()).await {
        Ok(upgrade) => upgrade.on_upgrade(|socket| async move { D::converse(&shared, uri, socket).await }),
        Err(refusal) => refusal.into_response(),
    }
}

#[async_trait]
impl<D: Dialect> Platform for Fake<D> {
    async fn start() -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").expect("a free port");
        listener.set_nonblocking(true).expect("a non-blocking socket");
        let shared = Arc::new(Shared::new(listener.local_addr().expect("a bound socket")));
        let app = Router::new().fallback(route::<D>).layer(DefaultBodyLimit::disable()).with_state(shared.clone());
        let (stop, stopped) = oneshot::channel();
        let running = shared.clone();
        std::thread::spawn(move || {
            tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime").block_on(async {
                let listener = tokio::net::TcpListener::from_std(listener).expect("a listener");
                tokio::select! {
                    outcome = axum::serve(listener, app).into_future() => outcome.expect("the fake's server"),
                    () = D::run(&running) => {}
                    () = running.post_deliveries() => {}
                    _ = stopped => {}
                }
            });
        });
        Self { shared, stop: Arc::new(stop) }
    }

    fn name(&self) -> &'static str {
        D::NAME
    }

    fn config(&self) -> Value {
        self.shared.change(|world| {
            let mut config = D::config(&format!("http://{}", world.address));
            if D::WEBHOOK.is_some() {
                config["webhookPort"] = world.deliveries.port.number.into();
                config["webhookUrl"] = world.webhook_url().into();
            }
            config
        })
    }

    fn features(&self) -> Features {
        D::FEATURES
    }

    fn sender_id(&self, user: User) -> String {
        D::user_id(user).into()
    }

    fn group_config(&self, rule: Value) -> Value {
        D::group_config(rule)
    }

    fn group_id(&self) -> String {
        D::GROUP.into()
    }

    async fn listening(&self) {
        self.expect("the bot to connect", |world| D::hears(world).then_some(())).await;
    }

    async fn say(&self, user: User, place: Place, say: Say) -> String {
        self.shared.change(|world| D::say(world, user, place, say))
    }

    async fn press(&self, user: User, place: Place, message: &str, label: &str) -> String {
        self.listening().await;
        let key = self.shared.change(|world| {
            let post = world.post(message).filter(|post| post.place == place).expect("no such message").clone();
            let data = post.ever_buttons.get(label).unwrap_or_else(|| panic!("no button {label:?} on {message}"));
            D::press(world, user, &post, data)
        });
        self.expect("the answer to a press", |world| world.notices.remove(&key)).await
    }

    async fn react(&self, user: User, _: Place, message: &str, emoji: &str) {
        self.listening().await;
        self.shared.change(|world| D::react(world, user, message, emoji));
    }

    async fn shown(&self, place: Place) -> Vec<Shown> {
        let by_bot = |post: &&Post| post.place == place && post.author.is_none();
        self.shared.change(|world| world.posts.iter().filter(by_bot).map(|post| post.shown.clone()).collect())
    }

    async fn saw_typing(&self, place: Place) -> bool {
        self.shared.change(|world| world.typing.contains(&place))
    }

    async fn inject(&self, fault: Fault) -> bool {
        let possible = !D::FAULTS_LACKED.contains(&fault);
        if possible {
            self.shared.change(|world| world.inject(fault));
        }
        possible
    }

    fn connections(&self) -> usize {
        self.shared.change(|world| world.connections)
    }

    fn violations(&self) -> Vec<String> {
        self.shared.change(|world| world.violations.clone())
    }

    fn has_markup(&self) -> bool {
        D::HAS_MARKUP
    }

    fn has_webhook(&self) -> bool {
        D::WEBHOOK.is_some()
    }

    fn intercept(&self, user: User, place: Place, say: Say) -> Option<Intercepted> {
        self.shared.change(|world| {
            D::say(world, user, place, say);
            world.intercept()
        })
    }
}
