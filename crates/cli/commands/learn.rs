use qrspi::model::Result;
use serde_json::json;

use crate::context::App;
use crate::ui::json;

pub fn run(app: &App) -> Result<()> {
    let engine = app.engine()?;
    let Some(lesson) = engine.learn()? else {
        let detail = "No ticket with a writer's feedback has landed since the last time.";
        if app.json {
            json::event(&engine, "nothing", json!({"detail": detail}));
        }
        app.advise(detail);
        return Ok(());
    };
    let ticket = &lesson.ticket;
    let comments = match lesson.comments {
        1 => "1 comment".into(),
        count => format!("{count} comments"),
    };
    app.progress.clear();
    app.did(
        &engine,
        ticket,
        &format!("created from {comments}, and selected"),
    );
    if lesson.left > 0 {
        app.advise(format!(
            "{} more landed tickets did not fit. Run this again for those.",
            lesson.left
        ));
    }
    app.advise(format!("To have the rules proposed: qrspi work {ticket}"));
    Ok(())
}
