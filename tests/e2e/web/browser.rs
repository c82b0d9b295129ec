//! Chromium inside the lab, driven over WebDriver.

use std::path::Path;

use muster_lab::{Lab, eventually, output_of};
use serde_json::{Value, json};

pub(crate) struct Browser<'a> {
    lab: &'a Lab,
    session: String,
}

impl<'a> Browser<'a> {
    pub(crate) fn start(lab: &'a Lab) -> Self {
        let port = lab.port();
        // Chromium needs a /proc that matches its process ids.
        lab.sh(&format!(
            "TMPDIR=$PWD unshare --mount-proc chromedriver --port={port} >chromedriver.log 2>&1 &"
        ));
        eventually("the driver listens", || {
            !lab.sh(&format!("ss -Hltn sport = {port}")).is_empty()
        });
        let mut browser = Self {
            lab,
            session: format!("http://127.0.0.1:{port}/session"),
        };
        let flags = [
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--hide-scrollbars",
        ];
        let wanted = json!({
            "acceptInsecureCerts": true,
            "goog:chromeOptions": {"args": flags},
            "goog:loggingPrefs": {"browser": "SEVERE"},
            "timeouts": {"implicit": 30_000},
        });
        let session = browser.call("", Some(json!({"capabilities": {"alwaysMatch": wanted}})));
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser.resize(1360, 900);
        browser
    }

    fn try_call(&self, path: &str, body: Option<Value>) -> Value {
        let mut curl = self.lab.command();
        curl.args([
            "curl",
            "-sS",
            "--max-time",
            "180",
            &format!("{}{path}", self.session),
        ]);
        curl.args(
            body.iter()
                .flat_map(|body| ["--json".to_owned(), body.to_string()]),
        );
        serde_json::from_str::<Value>(&output_of(&mut curl)).unwrap()["value"].take()
    }

    #[track_caller]
    fn call(&self, path: &str, body: Option<Value>) -> Value {
        let answer = self.try_call(path, body);
        assert!(answer["error"].is_null(), "{path}: {}", answer["message"]);
        answer
    }

    fn emulate(&self, what: &str, settings: Value) {
        self.call(
            "/goog/cdp/execute",
            Some(json!({"cmd": format!("Emulation.{what}"), "params": settings})),
        );
    }

    pub(crate) fn resize(&self, width: u64, height: u64) {
        self.emulate(
            "setDeviceMetricsOverride",
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false}),
        );
    }

    /// As the system's setting would.
    pub(crate) fn prefer(&self, scheme: &str) {
        self.emulate(
            "setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
    }

    pub(crate) fn open(&self, url: &str) {
        self.call("/url", Some(json!({"url": url})));
    }

    /// The value of a JavaScript expression.
    #[track_caller]
    pub(crate) fn evaluate(&self, expression: &str) -> Value {
        self.call(
            "/execute/sync",
            Some(json!({"script": format!("return {expression}"), "args": []})),
        )
    }

    pub(crate) fn count(&self, selector: &str) -> u64 {
        self.evaluate(&format!("document.querySelectorAll({selector:?}).length"))
            .as_u64()
            .unwrap()
    }

    /// What the first such element shows.
    pub(crate) fn text(&self, selector: &str) -> String {
        self.evaluate(&format!(
            "document.querySelector({selector:?})?.innerText ?? ''"
        ))
        .as_str()
        .unwrap()
        .to_owned()
    }

    #[track_caller]
    pub(crate) fn wait_for(&self, selector: &str, words: &str) {
        eventually(&format!("{selector} says {words:?}"), || {
            self.text(selector).contains(words)
        });
    }

    #[track_caller]
    fn act(&self, selector: &str, action: &str, body: Value) {
        // A live update may replace the element between the two calls.
        eventually(&format!("{selector} takes the {action}"), || {
            let found = self.call(
                "/element",
                Some(json!({"using": "css selector", "value": selector})),
            );
            let id = found
                .as_object()
                .and_then(|found| found.values().next()?.as_str())
                .unwrap();
            let answer = self.try_call(&format!("/element/{id}/{action}"), Some(body.clone()));
            assert!(
                answer.is_null() || answer["error"] == "stale element reference",
                "{}",
                answer["message"]
            );
            answer.is_null()
        });
    }

    #[track_caller]
    pub(crate) fn click(&self, selector: &str) {
        self.act(selector, "click", json!({}));
    }

    #[track_caller]
    pub(crate) fn type_into(&self, selector: &str, text: &str) {
        self.act(selector, "value", json!({"text": text}));
    }

    pub(crate) fn sign_in(&self, pass: &str) {
        self.type_into("#pass", pass);
        self.click("form button");
    }

    /// Errors of scripts, failed loads, and what the content security policy blocked.
    pub(crate) fn errors(&self) -> Value {
        self.call("/se/log", Some(json!({"type": "browser"})))
    }

    /// Saves the whole page as NAME.png, if MUSTER_SCREENSHOTS names a folder.
    pub(crate) fn photograph(&self, name: &str) {
        let Some(folder) = std::env::var_os("MUSTER_SCREENSHOTS") else {
            return;
        };
        let measure = |expression| self.evaluate(expression).as_u64().unwrap();
        let (width, height) = (measure("innerWidth"), measure("innerHeight"));
        self.resize(
            width,
            measure("document.documentElement.offsetHeight").clamp(500, 2000),
        );
        std::fs::write(
            self.lab.path("shot"),
            self.call("/screenshot", None).as_str().unwrap(),
        )
        .unwrap();
        let path = std::path::absolute(Path::new(&folder).join(format!("{name}.png"))).unwrap();
        self.lab.sh(&format!("base64 -d shot >{path:?}"));
        self.resize(width, height);
    }
}
