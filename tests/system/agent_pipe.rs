//! The copies that linger's agent leaves as it gives a step its input.

use linger_support::{PASSWORD, Site};

#[test]
fn only_the_agents_own_pipe_is_marked() {
    let site = Site::new();
    let scenario = format!(
        "steps = [
           {{ run = 'mkfifo /run/pipe; sleep 1d <>/run/pipe >/dev/null 2>&1 & cp /bin/dd /run/agent' }},
           {{ run = 'exec 3<&0; sleep 1d <&3 >/dev/null 2>&1 & sleep 0.1', stdin = '{{{{pw}}}}' }},
           {{ snapshot = 'delivered' }},
           {{ run = '/run/agent of=/run/pipe', stdin = '{{{{pw}}}}' }},
           {{ snapshot = 'passed-on' }},
         ]
         secrets.pw = '{PASSWORD}'
         checks = [
           {{ at = 'delivered', expect = 'none' }},
           {{ at = 'delivered', expect = 'none', where = \"region = 'pipe'\" }},
           {{ at = 'passed-on', expect = 'none', where = \"owner = 'kernel'\" }},
         ]"
    );
    (site.play(&scenario, &[]).expect(0))
        .says("left out 16 bytes in the pipe through which linger's agent sent a step's input");
    let verdicts: Vec<String> = site.column("SELECT verdict FROM checks ORDER BY seq");
    assert_eq!(verdicts, ["pass", "fail", "fail"]);
    // A program that calls itself `agent` has written the one copy that is not marked.
    let in_pipes = "snapshot = 'passed-on' AND region = 'pipe' AND state = 'live'";
    assert_eq!(site.bytes(&format!("{in_pipes} AND agent_pipe")), 16);
    assert_eq!(site.bytes(&format!("{in_pipes} AND NOT agent_pipe")), 16);
    let freed = "SELECT count(*) FROM releases WHERE agent_pipe AND kind = 'pages'";
    assert_eq!(site.value::<i64>(freed), 1);
    site.linger(&["where", "--at", "delivered"])
        .expect(0)
        .says("agent's pipe");
}
