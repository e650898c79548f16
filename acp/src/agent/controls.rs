//! What an editor can choose for a session. Older editors know only modes, so one control is offered as both.

use serde::{Deserialize, Serialize};

use super::schema::{
    SessionConfigOption, SessionConfigOptionCategory, SessionConfigSelectOption, SessionMode, SessionModeState,
};

/// The id of the control whose choices are the modes.
pub const MODE: &str = "agent";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Control {
    pub id: String,
    pub name: String,
    pub current: String,
    pub choices: Vec<Choice>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    pub value: String,
    pub name: String,
}

pub(super) fn modes(controls: &[Control]) -> Option<SessionModeState> {
    let control = controls.iter().find(|control| control.id == MODE)?;
    let modes = control.choices.iter().map(|it| SessionMode::new(it.value.clone(), &it.name));
    Some(SessionModeState::new(control.current.clone(), modes.collect()))
}

pub(super) fn options(controls: &[Control]) -> Vec<SessionConfigOption> {
    let option = |control: &Control| {
        let choices: Vec<_> =
            control.choices.iter().map(|it| SessionConfigSelectOption::new(it.value.clone(), &it.name)).collect();
        let category = match control.id.as_str() {
            MODE => Some(SessionConfigOptionCategory::Mode),
            "model" => Some(SessionConfigOptionCategory::Model),
            "thinking" => Some(SessionConfigOptionCategory::ThoughtLevel),
            _ => None,
        };
        SessionConfigOption::select(control.id.clone(), &control.name, control.current.clone(), choices)
            .category(category)
    };
    controls.iter().map(option).collect()
}
