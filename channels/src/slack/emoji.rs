//! Slack takes reactions by name, and Mattermost by the same names.

use crate::Error;

#[rustfmt::skip]
const NAMES: &[(&str, &str)] = &[
    ("👍", "+1"), ("👎", "-1"), ("👀", "eyes"), ("✅", "white_check_mark"), ("✔", "heavy_check_mark"), ("❌", "x"),
    ("⚠", "warning"), ("❓", "question"), ("❗", "exclamation"), ("⛔", "no_entry"), ("🚫", "no_entry_sign"),
    ("🚨", "rotating_light"), ("⏳", "hourglass_flowing_sand"), ("⌛", "hourglass"), ("❤", "heart"), ("🔥", "fire"),
    ("🎉", "tada"), ("🚀", "rocket"), ("✨", "sparkles"), ("⭐", "star"), ("⚡", "zap"), ("💯", "100"), ("💡", "bulb"),
    ("🐛", "bug"), ("🔧", "wrench"), ("🔍", "mag"), ("🔒", "lock"), ("📝", "memo"), ("📌", "pushpin"),
    ("🤖", "robot_face"), ("🧠", "brain"), ("🙏", "pray"), ("👏", "clap"), ("👋", "wave"), ("👌", "ok_hand"),
    ("🙌", "raised_hands"), ("💪", "muscle"), ("🤝", "handshake"), ("🤷", "shrug"), ("🤔", "thinking_face"),
    ("😀", "grinning"), ("😄", "smile"), ("😁", "grin"), ("😂", "joy"), ("😅", "sweat_smile"), ("😊", "blush"),
    ("🙂", "slightly_smiling_face"), ("😉", "wink"), ("😍", "heart_eyes"), ("😎", "sunglasses"), ("😮", "open_mouth"),
    ("😕", "confused"), ("😢", "cry"), ("😭", "sob"), ("😱", "scream"), ("🫡", "saluting_face"),
    ("♾", "infinity"),
];

/// Any emoji outside the table, a workspace's own included, can be given as `:name:`.
pub fn name(emoji: &str) -> Result<&str, Error> {
    let bare = emoji.trim_end_matches('\u{fe0f}');
    let known = NAMES.iter().find(|(symbol, _)| *symbol == bare).map(|(_, name)| *name);
    let unknown = || Error::permanent(format_args!("give {emoji} by its name, such as :tada:"));
    known.or_else(|| emoji.is_ascii().then(|| emoji.trim_matches(':'))).ok_or_else(unknown)
}

pub fn symbol(name: &str) -> Option<&'static str> {
    NAMES.iter().find(|(_, known)| *known == name).map(|(symbol, _)| *symbol)
}
