//! Drives a headless Chromium with a real mouse and keyboard, by its DevTools protocol on a pipe.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use base64::prelude::*;
use linger_support::need_host_packages;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tempfile::TempDir;

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
    --disable-background-networking --disable-component-update --disable-dev-shm-usage \
    --remote-debugging-pipe --user-data-dir=profile";
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Browser {
    child: Child,
    answers: BufReader<ChildStdout>,
    session: Option<Value>,
    calls: u64,
    folder: TempDir,
}

impl Browser {
    pub fn start() -> Self {
        need_host_packages(&["chromium"]);
        let folder = tempfile::tempdir().unwrap();
        // Chromium reads its orders from descriptor 3, and answers on 4.
        let mut child = Command::new("sh")
            .args([
                "-c",
                r#"exec chromium "$@" 3<&0 4>&1 0</dev/null 1>&2"#,
                "sh",
            ])
            .args(FLAGS.split_whitespace())
            .args(
                rustix::process::geteuid()
                    .is_root()
                    .then_some("--no-sandbox"),
            )
            .arg("about:blank")
            .current_dir(&folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(folder.path().join("log")).unwrap())
            .spawn()
            .unwrap();
        let mut browser = Self {
            answers: BufReader::new(child.stdout.take().unwrap()),
            child,
            session: None,
            calls: 0,
            folder,
        };
        let mut tab = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        tab["flatten"] = true.into();
        browser.session = Some(browser.call("Target.attachToTarget", tab)["sessionId"].take());
        browser.call("Page.enable", json!({}));
        let probe = json!({ "source": include_str!("probe.js") });
        browser.call("Page.addScriptToEvaluateOnNewDocument", probe);
        browser.resize(1280);
        browser
    }

    #[track_caller]
    fn call(&mut self, method: &str, parameters: Value) -> Value {
        let mut answer = self.try_call(method, parameters);
        assert!(answer["error"].is_null(), "{method}: {answer}");
        answer["result"].take()
    }

    fn try_call(&mut self, method: &str, parameters: Value) -> Value {
        self.calls += 1;
        let mut order = json!({ "id": self.calls, "method": method, "params": parameters });
        if let Some(session) = &self.session {
            order["sessionId"] = session.clone();
        }
        // If Chromium has ended, the read below says why.
        let _ = write!(self.child.stdin.as_ref().unwrap(), "{order}\0");
        loop {
            let mut message = Vec::new();
            self.answers.read_until(0, &mut message).unwrap();
            if message.pop().is_none() {
                let log = fs::read_to_string(self.folder.path().join("log")).unwrap();
                panic!("Chromium ended:\n{log}");
            }
            let answer: Value = serde_json::from_slice(&message).unwrap();
            if answer["id"] == self.calls {
                return answer;
            }
        }
    }

    pub fn resize(&mut self, width: u32) {
        let size =
            json!({ "width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", size);
    }

    /// Opens the page from a file. `fragment` is empty, or starts with `#`.
    pub fn open(&mut self, page: &str, fragment: &str) {
        let name = format!("{}.html", self.calls);
        let path = self.folder.path().join(&name);
        fs::write(&path, page).unwrap();
        let url = format!("file://{}{fragment}", path.display());
        self.call("Page.navigate", json!({ "url": url }));
        self.wait_for(&format!(
            "location.pathname.endsWith('/{name}') && document.readyState === 'complete'"
        ));
    }

    /// Evaluates JavaScript in the page, which may use the functions of `probe.js`.
    #[track_caller]
    pub fn get<T: DeserializeOwned>(&mut self, expression: &str) -> T {
        let order =
            json!({ "expression": expression, "returnByValue": true, "awaitPromise": true });
        let mut answer = self.call("Runtime.evaluate", order);
        assert!(
            answer["exceptionDetails"].is_null(),
            "{expression}: {answer}"
        );
        serde_json::from_value(answer["result"]["value"].take()).unwrap()
    }

    #[track_caller]
    fn wait_for(&mut self, condition: &str) {
        let (start, order) = (Instant::now(), json!({ "expression": condition }));
        while self.try_call("Runtime.evaluate", order.clone())["result"]["result"]["value"] != true
        {
            assert!(start.elapsed() < PATIENCE, "never true: {condition}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// The text of each visible element that matches.
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        self.get(&format!("probe.texts({})", json!(selector)))
    }

    /// The ids of the visible rows, in ascending order.
    pub fn rows(&mut self) -> Vec<i64> {
        self.get("probe.rows()")
    }

    /// Clicks the middle of the first element that matches, and so hits whatever covers it.
    #[track_caller]
    pub fn click(&mut self, selector: &str) {
        let (x, y): (f64, f64) = self.get(&format!("probe.aim({})", json!(selector)));
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({ "type": kind, "x": x, "y": y, "button": "left", "clickCount": 1 });
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    pub fn press(&mut self, key: &str) {
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            "ArrowRight" => (39, ""),
            character => (0, character),
        };
        for kind in ["keyDown", "keyUp"] {
            let event =
                json!({ "type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text });
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    pub fn type_text(&mut self, text: &str) {
        self.call("Input.insertText", json!({ "text": text }));
    }

    pub fn choose(&mut self, control: &str, value: &str) {
        self.get::<Value>(&format!(
            "probe.choose({}, {})",
            json!(control),
            json!(value)
        ));
    }

    /// Goes back, or forward, and waits until the page has heard of it.
    pub fn travel(&mut self, steps: i32) {
        self.get::<Value>(&format!("probe.travel({steps})"));
    }

    pub fn reload(&mut self) {
        self.get::<Value>("window.isOld = true");
        self.call("Page.reload", json!({}));
        self.wait_for("!window.isOld && document.readyState === 'complete'");
    }

    /// Prints to A4 with the default settings, which leave out backgrounds. Returns the PDF's path.
    pub fn print(&mut self) -> PathBuf {
        let a4 = json!({ "paperWidth": 8.27, "paperHeight": 11.69 });
        let printed = self.call("Page.printToPDF", a4);
        let path = self.folder.path().join("printed.pdf");
        let pdf = BASE64_STANDARD.decode(printed["data"].as_str().unwrap());
        fs::write(&path, pdf.unwrap()).unwrap();
        path
    }
}

impl Drop for Browser {
    /// Chromium ends when its pipe is closed.
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        let _ = std::io::copy(&mut self.answers, &mut std::io::sink());
        let _ = self.child.wait();
    }
}
