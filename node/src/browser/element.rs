//! Finding an element, and what can be done to it without mouse or keyboard.

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Value, json};

use super::events::exception;
use super::page::Page;
use super::pipe::Pipe;
use super::request::Locator;
use super::tabs::Node;
use super::{clip, text};

/// A handle in the page, given back when it is dropped.
pub(super) struct Element {
    pipe: Pipe,
    session: String,
    object: String,
    owner: Option<Box<Node>>,
}

/// In CSS pixels from the corner of the tab's window.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Area {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

impl Page<'_> {
    pub async fn find(&self, locator: &Locator) -> Result<Element> {
        let Some(reference) = &locator.reference else {
            let selector = locator.selector.as_ref().context("name an element by its `ref` from a snapshot")?;
            let found = self.handle(&format!("document.querySelector({})", json!(selector))).await?;
            return found.with_context(|| format!("nothing matches the selector {}", clip(selector, 200)));
        };
        let stale = || anyhow!("{} is not on the page (any more); take a new snapshot", clip(reference, 40));
        let node = locator.number().and_then(|number| self.browser.tabs.borrow().get(self.tab)?.node(number).cloned());
        let (Node { session, id, owner }, pipe) = (node.ok_or_else(stale)?, self.browser.pipe.clone());
        let found = pipe.call(&session, "DOM.resolveNode", json!({"backendNodeId": id})).await.map_err(|_| stale())?;
        let element = Element { pipe, session, object: text(&found["object"]["objectId"]).to_owned(), owner };
        ensure!(element.run("function () { return this.isConnected }", json!([])).await? == true, stale());
        Ok(element)
    }

    pub async fn find_or_document(&self, locator: &Locator) -> Result<Element> {
        if locator.is_given() { self.find(locator).await } else { self.document().await }
    }

    pub async fn document(&self) -> Result<Element> {
        self.handle("document").await?.context("the tab has no document")
    }

    async fn handle(&self, expression: &str) -> Result<Option<Element>> {
        let found = result(self.call("Runtime.evaluate", json!({"expression": expression})).await?)?;
        let (pipe, session) = (self.browser.pipe.clone(), self.session.clone());
        Ok(found["objectId"].as_str().map(|object| Element { pipe, session, object: object.to_owned(), owner: None }))
    }
}

impl Element {
    /// Calls a JavaScript function with the element as `this`. `arguments` is an array, and travels as data.
    pub async fn run(&self, function: &str, arguments: Value) -> Result<Value> {
        let arguments: Vec<_> =
            arguments.as_array().into_iter().flatten().map(|value| json!({"value": value})).collect();
        let call = json!({
            "objectId": self.object, "functionDeclaration": function, "arguments": arguments,
            "returnByValue": true, "awaitPromise": true, "userGesture": true,
        });
        Ok(result(self.pipe.call(&self.session, "Runtime.callFunctionOn", call).await?)?["value"].clone())
    }

    pub async fn call(&self, method: &str) -> Result<Value> {
        self.pipe.call(&self.session, method, json!({"objectId": self.object})).await
    }

    pub async fn reveal(&self) -> Result<()> {
        self.call("DOM.scrollIntoViewIfNeeded").await.map(drop).context("it is not visible")
    }

    /// Its first box.
    pub async fn area(&self) -> Result<Area> {
        let boxes = self.call("DOM.getContentQuads").await?;
        let mut boxes = boxes["quads"].as_array().into_iter().flatten().map(bounds);
        let mut area = boxes.find(|area| area.width > 0.0 && area.height > 0.0).context("it is not visible")?;
        let mut owner = self.owner.as_deref();
        while let Some(frame) = owner {
            let model = self.pipe.call(&frame.session, "DOM.getBoxModel", json!({"backendNodeId": frame.id})).await?;
            let corner = bounds(&model["model"]["content"]);
            (area.x, area.y, owner) = (area.x + corner.x, area.y + corner.y, frame.owner.as_deref());
        }
        Ok(area)
    }

    /// By value or by label.
    pub async fn select(&self, values: &[String]) -> Result<()> {
        const SELECT: &str = "function (values) {
            if (this.localName !== 'select') return 'it is no <select>; click it, and then the option';
            if (this.matches(':disabled')) return 'it is disabled';
            const options = [...this.options].filter(option => !option.disabled);
            const chosen = values.map(it => options.find(o => o.value === it) ?? options.find(o => o.label === it));
            if (chosen.includes(undefined)) return `its options are: ${options.map(o => o.label).join(', ')}`;
            for (const option of options) option.selected = chosen.includes(option);
            for (const type of ['input', 'change']) this.dispatchEvent(new Event(type, {bubbles: true}));
        }";
        match self.run(SELECT, json!([values])).await?.as_str() {
            Some(problem) => bail!("that cannot be selected: {}", clip(problem, 2000)),
            None => Ok(()),
        }
    }
}

impl Drop for Element {
    fn drop(&mut self) {
        self.pipe.post(&self.session, "Runtime.releaseObject", json!({"objectId": self.object}));
    }
}

fn result(answer: Value) -> Result<Value> {
    match answer.get("exceptionDetails") {
        Some(details) => bail!("{}", clip(&exception(details), 2000)),
        None => Ok(answer["result"].clone()),
    }
}

/// Of four corners, given as eight numbers.
fn bounds(quad: &Value) -> Area {
    let span = |first: usize| {
        let along = quad.as_array().into_iter().flatten().skip(first).step_by(2).filter_map(Value::as_f64);
        along.fold((f64::MAX, f64::MIN), |(least, most), at| (least.min(at), most.max(at)))
    };
    let ((x, right), (y, bottom)) = (span(0), span(1));
    Area { x, y, width: right - x, height: bottom - y }
}
