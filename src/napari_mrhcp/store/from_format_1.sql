-- The part of the migration that moves or converts values. It runs when the tables of schema.sql
-- exist and hold every column that kept its name. Format 1's tables are old_images and so on.

-- An image's one region becomes a set of one, also in the steps that can still be undone.
INSERT OR IGNORE INTO region_sets SELECT region_digest(region), region_body(region) FROM (
    SELECT region FROM old_images
    UNION SELECT before FROM changes WHERE field = 'images.region'
    UNION SELECT after FROM changes WHERE field = 'images.region'
) WHERE region IS NOT NULL;
UPDATE images SET regions = (SELECT region_digest(region) FROM old_images WHERE id = images.id);
UPDATE changes
SET field = 'images.regions', before = region_digest(before), after = region_digest(after)
WHERE field = 'images.region';

-- Each answer replaced all the earlier ones about its instance.
UPDATE decisions SET follows = earlier.ids FROM (
    SELECT id, json_group_array(id) OVER (
        PARTITION BY instance ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    ) AS ids
    FROM old_decisions WHERE label != -3  -- a skip
) AS earlier
WHERE earlier.id = decisions.id AND earlier.ids != '[]';
