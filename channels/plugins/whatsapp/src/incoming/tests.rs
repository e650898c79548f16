//! The mapping, from envelopes as the library parses them.

use std::sync::Arc;

use openclaw_channels::{Done, async_trait};
use serde_json::{Value, json};
use tempfile::TempDir;
use whatsapp_rust::{
    NodeBuilder,
    anyhow::Result,
    download::{DownloadParams, MediaType},
    prelude::MessageField,
    wacore::messages::parse_message_info,
};

use super::*;
use crate::{
    config::Config,
    ears::Ears,
    library::{Capped, Uploaded},
    session::Opened,
};

const NUMBER: &str = "15550100000";
const LID: &str = "900000000000000";
const GROUP: &str = "120363000000000001@g.us";
const ALICE: &str = "from=15550100001@s.whatsapp.net";
/// By linked id, oldest first. The number that ends in 2 has changed hands.
const KNOWN: [(&str, &str); 3] = [("901", "15550100001"), ("902", "15550100002"), ("903", "15550100002")];

struct Offline;

#[async_trait]
impl Library for Offline {
    async fn open(_: &Config, _: &std::path::Path, _: Ears) -> Result<Self> {
        Ok(Self)
    }
    fn me(&self) -> Option<Me> {
        Me::new(&Jid::pn_device(NUMBER, 7), Some(&Jid::lid_device(LID, 7)))
    }
    async fn twin(&self, person: &Jid) -> Result<Option<Jid>> {
        let pairs = KNOWN.into_iter().map(|(lid, number)| (Jid::lid(lid), Jid::pn(number)));
        Ok(pairs.flat_map(|(a, b)| [(a.clone(), b.clone()), (b, a)]).rfind(|(one, _)| one == person).map(|it| it.1))
    }
    async fn run(&self) -> Error {
        unreachable!()
    }
    async fn stop(&self) {}
    async fn ping(&self, _: std::time::Duration) -> Result<()> {
        unreachable!()
    }
    async fn send(&self, _: Jid, _: wa::Message, _: &str) -> Result<()> {
        unreachable!()
    }
    async fn typing(&self, _: &Jid) -> Result<()> {
        unreachable!()
    }
    async fn mark_read(&self, _: &Jid, _: Option<&Jid>, _: &str) -> Result<()> {
        unreachable!()
    }
    async fn appear_offline(&self) -> Result<()> {
        unreachable!()
    }
    async fn upload(&self, _: Vec<u8>, _: MediaType) -> Result<Uploaded> {
        unreachable!()
    }
    async fn download(&self, _: &DownloadParams, _: Capped) -> Result<Capped> {
        unreachable!()
    }
    async fn unlink(&self) -> Result<()> {
        unreachable!()
    }
}

async fn session(config: Value) -> Arc<Session<Offline>> {
    Opened::new(&serde_json::from_value(config).unwrap(), TempDir::new().unwrap().path()).await.unwrap().session
}

/// `envelope` is the stanza's attributes, as `name=value` words.
async fn hear(session: &Session<Offline>, envelope: &str, message: wa::Message) -> Option<Message> {
    let words = format!("{envelope} id=A1 t=1700000000 notify=Ann");
    let mut stanza = NodeBuilder::new("message");
    for name in
        "id t notify from participant recipient addressing_mode participant_pn sender_pn edit category".split(' ')
    {
        if let Some(value) = words.split(' ').find_map(|word| word.strip_prefix(name)?.strip_prefix('=')) {
            stanza = stanza.attr(name, value);
        }
    }
    let info = parse_message_info(&stanza.build().as_node_ref(), &Jid::pn(NUMBER), Some(&Jid::lid(LID))).unwrap();
    session.read(&InboundMessage::builder().message(Arc::new(message)).info(Arc::new(info)).build()).await.unwrap()
}

fn plain(text: &str) -> wa::Message {
    wa::Message { conversation: Some(text.into()), ..Default::default() }
}

fn with(text: &str, context: wa::ContextInfo) -> wa::Message {
    let (text, context_info) = (Some(text.into()), MessageField::some(context));
    let extended = wa::message::ExtendedTextMessage { text, context_info, ..Default::default() };
    wa::Message { extended_text_message: MessageField::some(extended), ..Default::default() }
}

#[tokio::test]
async fn nobody_passes_as_another() {
    let session = session(json!({})).await;
    let in_group = |rest: &str| format!("from={GROUP} addressing_mode=lid participant={rest}");
    for (envelope, expected) in [
        ("from=15550100009:3@s.whatsapp.net".into(), Some("+15550100009")),
        (ALICE.into(), Some("+15550100001 901@lid")),
        ("from=909:2@lid sender_pn=15550100009@s.whatsapp.net".into(), Some("+15550100009 909@lid")),
        (in_group("909@lid participant_pn=15550100009@s.whatsapp.net"), Some("+15550100009 909@lid")),
        (in_group("901@lid"), Some("+15550100001 901@lid")),
        // The old holder of a number, and the new one.
        ("from=902@lid".into(), Some("902@lid")),
        ("from=903@lid".into(), Some("+15550100002 903@lid")),
        // The digits of somebody's number, and of ours.
        ("from=15550100001@lid".into(), Some("15550100001@lid")),
        ("from=909@lid sender_pn=15550100001@lid".into(), Some("909@lid")),
        (format!("from={NUMBER}@lid"), None),
        (format!("from={LID}@s.whatsapp.net recipient={NUMBER}@s.whatsapp.net"), None),
        ("from=15550100001@bot".into(), None),
        ("from=15550100001@newsletter".into(), None),
        ("from=status@broadcast participant=15550100001@s.whatsapp.net".into(), None),
        (format!("{ALICE} edit=1"), None),
    ] {
        let heard = hear(&session, &envelope, plain("hi")).await;
        let ids = heard.as_ref().map(|it| [vec![it.sender.id.clone()], it.sender.aliases.clone()].concat().join(" "));
        assert_eq!(ids.as_deref(), expected, "{envelope}");
        if let Some(Message { chat, sender, sent_at, .. }) = heard {
            let place =
                if envelope.contains(GROUP) { (ChatKind::Group, GROUP) } else { (ChatKind::Direct, &*sender.id) };
            assert_eq!(((chat.kind, &*chat.id), &*sender.name, sent_at), (place, "Ann", Some(1_700_000_000_000)));
        }
    }
    for (user, id) in [("901@lid", "+15550100001"), ("902@lid", "902@lid"), ("1 555 010 0009", "+15550100009")] {
        assert!(matches!(session.open_direct(user).await, Ok(Done::Chat { chat }) if chat.id == id), "{user}");
    }
}

#[tokio::test]
async fn of_the_accounts_own_messages_only_a_note_to_self_is_heard() {
    let (usual, off) = (session(json!({})).await, session(json!({ "selfChatMode": false })).await);
    let bots = outgoing::message_id("key", &usual.me().unwrap());
    for (envelope, is_heard) in [
        (format!("from={NUMBER}@s.whatsapp.net recipient={NUMBER}@s.whatsapp.net"), true),
        (format!("from={LID}:2@lid recipient={LID}@lid"), true),
        (format!("from={LID}@lid recipient={LID}@lid id={bots}"), false),
        (format!("from={LID}@lid category=peer"), false),
        (format!("from={LID}@lid recipient=901@lid"), false),
        (format!("from={LID}@lid recipient={NUMBER}@lid"), false),
        (format!("from={GROUP} participant={LID}@lid"), false),
    ] {
        let heard = hear(&usual, &envelope, plain("hi")).await.map(|it| [it.chat.id, it.sender.id]);
        assert_eq!(heard, is_heard.then(|| [(); 2].map(|()| format!("+{NUMBER}"))), "{envelope}");
        assert_eq!(hear(&off, &envelope, plain("hi")).await, None);
    }
}

#[tokio::test]
async fn a_mention_counts_by_identity_and_not_on_a_personal_number() {
    let (usual, personal) = (session(json!({})).await, session(json!({ "selfChatMode": true })).await);
    let envelope = format!("from={GROUP} participant=901@lid");
    for (text, mention, expected) in [
        (format!("@{LID} /new"), format!("{LID}@lid"), (true, "/new".to_owned())),
        (format!("@{NUMBER}, hi"), format!("{NUMBER}@s.whatsapp.net"), (true, "hi".into())),
        (format!("@{LID}1 ask @{LID}"), format!("{LID}@lid"), (true, format!("@{LID}1 ask @{LID}"))),
        (format!("{NUMBER} is @{LID}"), format!("{NUMBER}@s.whatsapp.net"), (true, format!("{NUMBER} is @{LID}"))),
        (format!("@{NUMBER} hi"), format!("{NUMBER}@lid"), (false, format!("@{NUMBER} hi"))),
    ] {
        let message = with(&text, wa::ContextInfo { mentioned_jid: vec![mention], ..Default::default() });
        let heard = hear(&usual, &envelope, message.clone()).await.unwrap();
        assert_eq!((heard.mentioned, heard.text), expected);
        assert!(!hear(&personal, &envelope, message).await.unwrap().mentioned);
    }
}

#[tokio::test]
async fn only_a_quote_of_the_bots_message_is_from_self_and_a_forward_is_no_command() {
    let session = session(json!({})).await;
    let (bots, own) = (outgoing::message_id("key", &session.me().unwrap()), format!("{LID}@lid"));
    assert!(bots.len() == 22 && bots != outgoing::message_id("other", &session.me().unwrap()));
    for (id, author, from_self) in [
        (&*bots, &*own, true),
        ("3EB0AAAAAAAAAAAAAAAAAA", &own, false),
        ("界界界界界界界", &own, false),
        (&bots, "901@lid", false),
    ] {
        let (stanza_id, participant) = (Some(id.into()), Some(author.into()));
        let quoted_message = MessageField::some(plain("before"));
        let reply = with("yes", wa::ContextInfo { stanza_id, participant, quoted_message, ..Default::default() });
        let quote = Quote { id: id.into(), from_self, author: author.into(), text: "before".into() };
        assert_eq!(hear(&session, ALICE, reply).await.unwrap().quote, Some(quote));
    }
    let forwarded = with("/approve 1 allow-once", wa::ContextInfo { is_forwarded: Some(true), ..Default::default() });
    assert_eq!(hear(&session, ALICE, forwarded).await.unwrap().text, "[Forwarded]\n/approve 1 allow-once");
}

#[tokio::test]
async fn a_disappearing_message_is_read_and_its_reply_disappears_too() {
    let session = session(json!({})).await;
    let inner = with("soon gone", wa::ContextInfo { expiration: Some(86_400), ..Default::default() });
    let wrapper = wa::message::FutureProofMessage { message: MessageField::some(inner) };
    let message = wa::Message { ephemeral_message: MessageField::some(wrapper), ..Default::default() };
    let heard = hear(&session, ALICE, message).await.unwrap();
    let context = session.context(&heard.chat, Some(&heard.id)).unwrap();
    assert_eq!((context.expiration, context.participant.as_deref()), (Some(86_400), ALICE.strip_prefix("from=")));
    assert_eq!(context.quoted_message.conversation.as_deref(), Some("soon gone"));
    hear(&session, ALICE, plain("it stays")).await;
    assert!(session.context(&heard.chat, Some("unknown")).is_none());
}

#[tokio::test]
async fn a_voice_note_is_an_attachment_unless_its_path_leads_to_another_host() {
    let session = session(json!({})).await;
    for (path, is_taken) in [("/v/t62/1.enc?ccb=11", true), (".example.test/1", false), ("@example.test/1", false)] {
        let audio = wa::message::AudioMessage {
            direct_path: Some(path.into()),
            media_key: Some(vec![1; 32]),
            file_sha256: Some(vec![2; 32]),
            file_enc_sha256: Some(vec![3; 32]),
            file_length: Some(9),
            mimetype: Some(openclaw_channels::File::VOICE_NOTE.into()),
            ptt: Some(true),
            ..Default::default()
        };
        let heard =
            hear(&session, ALICE, wa::Message { audio_message: MessageField::some(audio), ..Default::default() });
        let file = heard.await.map(|it| (it.attachments[0].name.clone(), it.attachments[0].size));
        assert_eq!(file, is_taken.then(|| ("audio.ogg".into(), Some(9))), "{path}");
    }
}

#[tokio::test]
async fn a_place_is_text_and_a_reaction_is_nothing() {
    let session = session(json!({})).await;
    let (degrees_latitude, degrees_longitude, name) = (Some(52.5), Some(-1.25), Some("Home".into()));
    let place = wa::message::LocationMessage { degrees_latitude, degrees_longitude, name, ..Default::default() };
    let message = wa::Message { location_message: MessageField::some(place), ..Default::default() };
    assert_eq!(hear(&session, ALICE, message).await.unwrap().text, "[Location] 52.5, -1.25\nHome");
    let reaction = whatsapp_rust::proto_helpers::build_reaction_message(Default::default(), "✅", 0);
    assert_eq!(hear(&session, ALICE, reaction).await, None);
}
