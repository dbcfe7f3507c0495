// Preact puts every value into the page as text. Nothing here may set HTML from a string.
import { render } from "preact";
import { ArrayPage } from "./array/page";
import { GpuPage } from "./gpu";
import { keepKeyboardPlace } from "./host";
import { LanesPage } from "./lanes";
import { RecordingPage } from "./recording";

const PAGES = { gpu: GpuPage, lanes: LanesPage, array: ArrayPage, recording: RecordingPage };

const root = document.querySelector("main") as HTMLElement;
const Page = PAGES[root.dataset.page as keyof typeof PAGES];
keepKeyboardPlace();
render(<Page />, root);
