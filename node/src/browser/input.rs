//! Mouse and keyboard. Pages get the events that a person would cause.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::element::Element;
use super::page::{POLL, Page};
use super::request::{Click, Field, Locator};
use super::{clip, keys, text};

/// For an element to stop moving, be enabled, or come out from under another.
const READY_DEADLINE: Duration = Duration::from_secs(3);

const OBSTACLE: &str = "function () {
    const element = this.nodeType === 1 ? this : this.parentElement, range = new Range(), root = this.getRootNode();
    if (element.closest(':disabled:not(fieldset)')) return 'it is disabled';
    range.selectNodeContents(this);
    const box = [...(this === element ? this : range).getClientRects()].find(box => box.width && box.height);
    const top = box && root.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
    if (!top || top.contains(element) || [element, root.host, ...element.labels ?? []].some(it => it?.contains(top))) return;
    return `it is covered by ${top.cloneNode().outerHTML.slice(0, 200)}`;
}";

/// Selects what the field holds, so that typing replaces it. A field with a picker takes no keys, so it is set.
const PREPARE: &str = "function (text) {
    const field = this.control ?? this;
    if (field.matches?.(':disabled, [readonly]')) return 'it is disabled or read-only';
    if (/^(date|time|month|week|color|range)/.test(field.type)) {
        Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, 'value').set.call(field, text);
        for (const type of ['input', 'change']) field.dispatchEvent(new Event(type, {bubbles: true}));
        return field.value === text.toLowerCase() || field.value === text ? false : `it is no valid ${field.type}`;
    }
    if (!field.matches?.(':read-write')) return 'it is no text field';
    field.focus();
    if (field.select) field.select(); else getSelection().selectAllChildren(field);
    return field.getRootNode().activeElement?.contains(field) || 'it is not visible';
}";

impl Page<'_> {
    pub async fn click(&self, locator: &Locator, click: &Click) -> Result<()> {
        let (x, y) = match click.x.or(click.y).filter(|_| !locator.is_given()) {
            Some(_) => (click.x.unwrap_or_default(), click.y.unwrap_or_default()),
            None => self.aim(&self.find(locator).await?).await.context("that cannot be clicked")?,
        };
        let modifiers = keys::modifiers(click.modifiers.iter().map(String::as_str))?;
        let button = click.button.as_deref().unwrap_or("left");
        self.call("Input.dispatchMouseEvent", json!({"type": "mouseMoved", "x": x, "y": y})).await?;
        for count in 1..=1 + u8::from(click.double_click) {
            for kind in ["mousePressed", "mouseReleased"] {
                let event = json!({"type": kind, "x": x, "y": y, "button": button, "clickCount": count, "modifiers": modifiers});
                self.call("Input.dispatchMouseEvent", event).await?;
            }
        }
        Ok(())
    }

    pub async fn hover(&self, locator: &Locator) -> Result<()> {
        let (x, y) = self.aim(&self.find(locator).await?).await?;
        self.call("Input.dispatchMouseEvent", json!({"type": "mouseMoved", "x": x, "y": y})).await.map(drop)
    }

    /// The middle of the element, once a click there would reach it.
    async fn aim(&self, element: &Element) -> Result<(f64, f64)> {
        self.call("Page.bringToFront", json!({})).await?;
        let (give_up, mut before) = (Instant::now() + READY_DEADLINE, None);
        loop {
            let look = async {
                element.reveal().await?;
                if let Some(obstacle) = element.run(OBSTACLE, json!([])).await?.as_str() {
                    bail!("{}", clip(obstacle, 300));
                }
                element.area().await
            };
            let is_late = Instant::now() > give_up;
            match look.await {
                Ok(area) if before == Some(area) || is_late && before.is_some() => {
                    return Ok((area.x + area.width / 2.0, area.y + area.height / 2.0));
                }
                Err(error) if is_late => return Err(error),
                area => before = area.ok(),
            }
            sleep(POLL).await;
        }
    }

    /// Replaces what the field holds.
    pub async fn write(&self, field: &Element, words: &str, key_by_key: bool) -> Result<()> {
        match field.run(PREPARE, json!([words])).await? {
            Value::String(problem) => bail!("that cannot be typed there: {}", clip(&problem, 200)),
            Value::Bool(false) => {}
            _ if words.is_empty() => self.press("Delete").await?,
            _ if key_by_key => {
                for letter in words.chars() {
                    self.press(&letter.to_string()).await?;
                }
            }
            _ => drop(self.call("Input.insertText", json!({"text": words})).await?),
        }
        Ok(())
    }

    pub async fn fill(&self, fields: &[Field]) -> Result<()> {
        const KIND: &str = "function () {
            if (this.localName === 'select') return 'select';
            if (/^(checkbox|radio)$/.test(this.type)) return this.checked;
            return this.ariaChecked ? this.ariaChecked === 'true' : 'text';
        }";
        for (index, Field { locator, value }) in fields.iter().enumerate() {
            let value = if value.is_string() { text(value).to_owned() } else { value.to_string() };
            let fill = async {
                let field = self.find(locator).await?;
                match field.run(KIND, json!([])).await? {
                    Value::Bool(is_on) if is_on == matches!(value.as_str(), "true" | "on" | "yes" | "1") => Ok(()),
                    Value::Bool(_) => self.click(locator, &Click::default()).await,
                    kind if kind == "select" => field.select(std::slice::from_ref(&value)).await,
                    _ => self.write(&field, &value, false).await,
                }
            };
            fill.await.with_context(|| format!("field {} of {}", index + 1, fields.len()))?;
        }
        Ok(())
    }

    pub async fn press(&self, chord: &str) -> Result<()> {
        for event in keys::events(chord)? {
            self.call("Input.dispatchKeyEvent", event).await?;
        }
        Ok(())
    }
}
