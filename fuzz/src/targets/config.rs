//! The config file, and the small languages inside it.

use serde_json::{Value, json};

use super::first_line;
use crate::config::hiding::Hidden;
use crate::config::variables::Variables;
use crate::config::{KeyPath, Schema, edit, locate, parse_json5};
use crate::config::{schema::Place, typed};
use crate::home::Home;
use crate::hooks::globs;
use crate::hooks::template::Fields;
use crate::media::placeholders::fill;
use crate::profile::clues;
use crate::schedule::expression::Expression;

/// A key path, and a config in which to set it.
pub fn edit(input: &str) {
    let (path, text) = first_line(input);
    let (Ok(path), Ok(mut before)) = (path.parse::<KeyPath>(), parse_json5(text)) else { return };
    let (line, _) = locate::line_of(text, &path.0).expect("at least the root has a line");
    assert!(line <= text.split(['\n', '\r', '\u{2028}', '\u{2029}']).count());

    let home = Home { user: "/nowhere".into(), state: "/nowhere".into(), config: "c".into(), config_is_named: false };
    let value = json!(path.to_string());
    let Ok(edited) = edit::with_value(&home, text, &path, Some(&value)) else { return };
    let mut after = parse_json5(&edited).unwrap();
    assert_eq!(path.find(&mut after).cloned().as_ref(), Some(&value), "{edited}");
    if let Some(place) = path.find(&mut before) {
        *place = value;
        assert_eq!(after, before, "another setting changed");
    }
}

pub fn hiding(text: &str) {
    let schema = Schema(json!({"properties": {"name": {"type": "string"}, "list": {"items": {"type": "string"}}}}));
    let Ok(hidden) = Hidden::find(text, &schema) else { return };
    let shown = hidden.text();
    assert_no_token(&parse_json5(&shown).expect("what is shown is a config"));
    match hidden.restore(&shown) {
        Ok(restored) => assert_eq!(restored, text),
        Err(error) => assert!(text.contains("__OPENCLAW_REDACTED__"), "what is shown cannot be saved: {error}"),
    }

    // The input is also somebody's edit of what they were shown.
    let saved = Hidden::find(r#"{token: "dummy-one", name: "a", env: {API_KEY: "dummy-two"}}"#, &schema).unwrap();
    if let Ok(restored) = saved.restore(text) {
        let next = Hidden::find(&restored, &schema).unwrap().text();
        assert!(text.contains("dummy-") || !next.contains("dummy-"), "an edit has brought a secret to light");
    }
}

fn assert_no_token(value: &Value) {
    if let Some(token) = value["token"].as_str() {
        assert!(token.is_empty() || token.starts_with("${") || token.starts_with("__OPENCLAW_REDACTED__"));
    }
    value.as_object().into_iter().flat_map(|members| members.values()).for_each(assert_no_token);
    value.as_array().into_iter().flatten().for_each(assert_no_token);
}

pub fn variables(text: &str) {
    let expand = |text: &str| {
        let mut value = json!(text);
        Variables::default().substitute(&mut value, &KeyPath::default()).is_empty().then_some(value)
    };
    assert!(text.contains("${") || expand(text) == Some(json!(text)));
    assert_eq!(
        expand(&format!("$${{NAME}}{text}")),
        expand(text).map(|it| json!(format!("${{NAME}}{}", it.as_str().unwrap())))
    );
    assert_eq!(expand(&format!("{text} ${{FUZZ_UNSET}}")), None, "an unset variable passed in silence");
}

pub fn cron(text: &str) {
    let Ok(expression) = text.parse::<Expression>() else { return };
    // Each is about to change its clocks: by an hour, by half of one, and by a whole day.
    let starts =
        [("Europe/Berlin", 1_792_889_000), ("Australia/Lord_Howe", 1_791_040_000), ("Pacific/Apia", 1_325_239_000)];
    let (zone, after) = starts[text.len() % starts.len()];
    let zone = zone.parse().expect("a zone");
    let Some(next) = expression.next(zone, after) else { return };
    assert!(next > after);
    assert_eq!(expression.next(zone, next - 1), Some(next));
    assert!(expression.next(zone, next).is_none_or(|later| later > next));
}

/// A template, and the payload of a request.
pub fn template(input: &str) {
    let (template, payload) = first_line(input);
    let payload = serde_json::from_str::<Value>(payload).unwrap_or_default();
    let fields = Fields(json!({"payload": payload, "headers": {"x-kind": "{{path}}"}, "path": "in"}));
    assert!(!fields.named_in(template).is_empty() || fields.fill(template) == template);
    let filled = fields.fill(&format!("{{{{headers.X-Kind}}}}{template}"));
    assert!(filled.starts_with("{{path}}"), "a value was read as a template");

    let argument = fill(template, &[("Text", "\0-{{Other}}".into()), ("Other", "\u{1}".into())]);
    assert!(!argument.contains('\0') && (!argument.starts_with('-') || template.starts_with('-')), "{argument:?}");
    assert!(!argument.contains("-\u{1}") || template.contains('-'), "a value was filled again");
}

/// What follows `config set KEY`.
pub fn typed_value(given: &str) {
    let read = |kind: &str, given: &str| typed::value(given.into(), &Place::Setting(&json!({"type": kind})), false);
    match read("string", given) {
        Ok(Value::String(text)) => assert!(text == given || given.contains(['"', '\''])),
        Ok(other) => assert!(!other.is_number() && !other.is_boolean(), "a password became {other}"),
        Err(_) => assert!(given.starts_with(['{', '['])),
    }
    assert_eq!(read("string", &json!(given).to_string()).unwrap(), given, "quotes do not make it text");
    assert!(
        given
            .parse::<i64>()
            .ok()
            .filter(|it| it.to_string() == given)
            .is_none_or(|it| read("integer", given).unwrap() == it)
    );
}

/// A script, a toolchain's settings, or a name that git knows.
pub fn user_file(text: &str) {
    if let Some(program) = clues::interpreter(text.as_bytes()) {
        assert!(!program.starts_with('-') && first_line(text).0.contains(program));
    }
    let with_login = format!("{text}index = \"https://ada:dummy@registry.test/\"{text}");
    assert!(clues::seems_to_hold_credential(&with_login));

    clues::git_config(text);
    let config = clues::git_config(&format!("user.name\n{}\0", text.replace('\0', "")));
    let quoted = config.strip_prefix("[user]\n\tname = \"").unwrap().strip_suffix("\"\n").unwrap();
    let bare = quoted.replace(r"\\", "").replace("\\\"", "").replace(r"\n", "");
    assert!(!bare.contains(['"', '\n', '\\']), "a name could set another key");
}

/// Each line is a pattern, for a workspace that has a hidden folder and a link that leads out.
pub fn file_pattern(input: &str) {
    let folder = tempfile::tempdir().unwrap();
    for file in ["AGENTS.md", "work/a/b/AGENTS.md", "work/a/x.md", "work/.hidden/AGENTS.md"] {
        std::fs::create_dir_all(folder.path().join(file).parent().unwrap()).unwrap();
        std::fs::write(folder.path().join(file), "").unwrap();
    }
    let workspace = folder.path().canonicalize().unwrap().join("work");
    std::os::unix::fs::symlink("..", workspace.join("out")).unwrap();
    let root = cap_std::fs::Dir::open_ambient_dir(&workspace, cap_std::ambient_authority()).unwrap();
    for path in globs::find(&root, &input.lines().map(str::to_owned).collect::<Vec<_>>()) {
        assert!(workspace.join(&path).canonicalize().unwrap().starts_with(&workspace), "{path:?} leads out");
        assert!(!path.starts_with(".hidden") || input.contains(".hidden"));
    }
}
