/** The page's static files, by URL path. */
export const PAGE_FILES: Record<string, { type: string; body: string }> = {};
