//! A list to choose a session, an agent or a model from.

use serde_json::{Value, json};

use crate::tui::state::{Session, text};

const MAX_SESSIONS: u32 = 1000;

#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    Session,
    Agent,
    Model,
}

pub struct Choice {
    /// What the command for it would take.
    pub name: String,
    pub about: String,
}

pub struct Picker {
    pub subject: Subject,
    pub filter: String,
    /// Among the matches.
    pub selected: usize,
    choices: Option<Vec<Choice>>,
}

impl Subject {
    pub fn name(self) -> &'static str {
        match self {
            Self::Session => "Session",
            Self::Agent => "Agent",
            Self::Model => "Model",
        }
    }

    pub fn request(self, agent: &str) -> (&'static str, Value) {
        match self {
            Self::Session => ("sessions.list", json!({"limit": MAX_SESSIONS})),
            Self::Agent => ("agents.list", Value::Null),
            Self::Model => ("models.list", json!({"agentId": agent})),
        }
    }
}

impl Picker {
    pub fn new(subject: Subject) -> Self {
        Self { subject, filter: String::new(), selected: 0, choices: None }
    }

    pub fn is_loading(&self) -> bool {
        self.choices.is_none()
    }

    pub fn fill(&mut self, reply: &Value, session: &Session) {
        let (list, current) = match self.subject {
            Subject::Session => ("sessions", session.key.as_str()),
            Subject::Agent => ("agents", session.agent()),
            Subject::Model => ("models", session.model.as_deref().unwrap_or_default()),
        };
        let choice = |it: &Value| {
            let (name, facts) = describe(self.subject, it);
            let mark = if name == current { "current" } else { "" }.to_owned();
            let facts: Vec<_> = [mark].into_iter().chain(facts).filter(|fact| !fact.is_empty()).collect();
            Choice { name, about: facts.join(" · ") }
        };
        let mut choices: Vec<_> = reply[list].as_array().into_iter().flatten().map(choice).collect();
        if self.subject == Subject::Model {
            choices.push(Choice { name: "default".into(), about: "the agent's own model".into() });
        }
        if self.filter.is_empty() {
            self.selected = choices.iter().position(|choice| choice.name == current).unwrap_or(0);
        }
        self.choices = Some(choices);
    }

    pub fn matches(&self) -> Vec<&Choice> {
        let filter = self.filter.to_lowercase();
        let fits = |choice: &&Choice| {
            let all = format!("{} {}", choice.name, choice.about).to_lowercase();
            filter.split_whitespace().all(|word| all.contains(word))
        };
        self.choices.iter().flatten().filter(fits).collect()
    }

    pub fn step(&mut self, by: isize) {
        self.selected = self.selected.saturating_add_signed(by).min(self.matches().len().saturating_sub(1));
    }

    pub fn edit_filter(&mut self, edit: impl FnOnce(&mut String)) {
        edit(&mut self.filter);
        self.selected = 0;
    }

    pub fn chosen(&self) -> Option<String> {
        self.matches().get(self.selected).map(|choice| choice.name.clone())
    }
}

fn describe(subject: Subject, it: &Value) -> (String, [String; 3]) {
    let field = |name: &str| text(&it[name]).to_owned();
    match subject {
        Subject::Session => {
            let when = if it["hasActiveRun"] == true { "working".into() } else { ago(&it["updatedAt"]) };
            (field("key"), [field("label"), when, field("model")])
        }
        Subject::Agent => (field("id"), [field("name"), text(&it["model"]["primary"]).to_owned(), field("problem")]),
        Subject::Model => {
            let name = [field("provider"), field("id")].join("/").trim_start_matches('/').to_owned();
            let is_unready = it["available"] == false && it["problem"].is_null();
            (name, [field("alias"), field("role"), if is_unready { "not ready".into() } else { field("problem") }])
        }
    }
}

fn ago(millis: &Value) -> String {
    match crate::clock::now().saturating_sub(millis.as_i64().unwrap_or_default()) / 60_000 {
        ..1 => "just now".to_owned(),
        minutes @ ..60 => format!("{minutes} min ago"),
        minutes @ ..2880 => format!("{} h ago", minutes / 60),
        minutes => format!("{} days ago", minutes / 1440),
    }
}
