//! How hard a model thinks.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

/// Each runtime maps a level to the nearest that it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum Thinking {
    Off,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
    /// On, and the provider decides how much.
    Adaptive,
}

impl Thinking {
    pub fn name(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Minimal => "minimal",
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
            Self::Xhigh => "xhigh",
            Self::Max => "max",
            Self::Adaptive => "adaptive",
        }
    }

    pub(crate) fn anthropic_effort(self) -> Option<&'static str> {
        match self {
            Self::Adaptive => None,
            Self::Off | Self::Minimal => Some("low"),
            level => Some(level.name()),
        }
    }

    /// The three levels that every reasoning model knows.
    pub(crate) fn common_effort(self) -> &'static str {
        match self {
            Self::Off | Self::Minimal | Self::Low => "low",
            Self::Medium | Self::Adaptive => "medium",
            Self::High | Self::Xhigh | Self::Max => "high",
        }
    }

    /// The three of Kimi, GLM and DeepSeek.
    pub(crate) fn coarse_effort(self) -> &'static str {
        match self {
            Self::Off | Self::Minimal | Self::Low => "low",
            Self::Medium | Self::Adaptive | Self::High => "high",
            Self::Xhigh | Self::Max => "max",
        }
    }

    /// OpenAI refuses a level that the model lacks, and its models gained them one by one.
    pub(crate) fn openai_effort(self, model: &str) -> &'static str {
        let version = model.strip_prefix("gpt-").map(version).unwrap_or_default();
        match self {
            Self::Off if ((5, 1)..(6, 0)).contains(&version) && !model.contains("-pro") => "none",
            Self::Off | Self::Minimal if version == (5, 0) => "minimal",
            Self::Max if version >= (5, 6) => "max",
            Self::Xhigh | Self::Max if version >= (5, 2) => "xhigh",
            level => level.common_effort(),
        }
    }
}

/// The first version number in a model's name: (4, 5) for `claude-haiku-4-5-20251001`, (5, 0) for `gpt-5-mini`.
pub(crate) fn version(name: &str) -> (u8, u8) {
    let parts = name.split(['-', '.', '@', ':']).skip_while(|part| !part.starts_with(|it: char| it.is_ascii_digit()));
    // After a part such as `4o`, further numbers are a date.
    let mut numbers = parts.map_while(|part| part.parse().ok()).fuse();
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}

impl FromStr for Thinking {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        Ok(match word.to_ascii_lowercase().replace(['-', '_', ' '], "").as_str() {
            "off" | "none" => Self::Off,
            "minimal" | "min" => Self::Minimal,
            "low" | "on" => Self::Low,
            "medium" | "med" => Self::Medium,
            "high" | "highest" => Self::High,
            "xhigh" | "extrahigh" => Self::Xhigh,
            "max" | "ultra" => Self::Max,
            "adaptive" | "auto" => Self::Adaptive,
            _ => {
                return Err(format!(
                    "{word:?} is no thinking level; use off, minimal, low, medium, high, xhigh, max or adaptive"
                ));
            }
        })
    }
}

impl TryFrom<String> for Thinking {
    type Error = String;

    fn try_from(word: String) -> Result<Self, String> {
        word.parse()
    }
}

impl fmt::Display for Thinking {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_date_is_no_version() {
        let names =
            ["gpt-4o-2024-08-06", "gpt-5-2025-08-07", "gpt-oss-120b", "claude-haiku-4-5-20251001", "gpt-5.2-pro"];
        assert_eq!(names.map(super::version), [(0, 0), (5, 0), (0, 0), (4, 5), (5, 2)]);
    }
}
